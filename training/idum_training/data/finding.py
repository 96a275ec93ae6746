"""One thing that the user should know about their log."""

from dataclasses import dataclass

from idum.metrics import results


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    column: str | None = None

    def stored(self) -> results.Finding:
        return {"kind": self.kind, "message": self.message, "column": self.column}
