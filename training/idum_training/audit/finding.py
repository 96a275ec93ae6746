"""One thing that the user should know about their log."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    column: str | None = None
