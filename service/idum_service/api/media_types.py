"""The two formats in which a body may be sent."""

JSON = "application/json"
ARROW = "application/vnd.apache.arrow.stream"
