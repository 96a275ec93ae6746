"""The networks and their losses. This package needs only torch and numpy."""
