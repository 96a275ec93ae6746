"""Make a finding: one thing that the user should know about their log."""

from idum.metrics.results import Finding


def new_finding(kind: str, message: str, column: str | None = None) -> Finding:
    """`kind` is for programs, `message` is for people, and `column` is the one at issue."""
    return {"kind": kind, "message": message, "column": column}
