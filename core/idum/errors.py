"""The error that users see, and the wording that messages share."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

LONGEST_QUOTE = 60


class IdumError(ValueError):
    """A mistake that the user can put right. The message names the cause and the cure."""


class NotFound(IdumError):
    """What was asked for does not exist."""


class Conflict(IdumError):
    """What was asked for is well formed, but the state of things rules it out."""


class TooLittleData(IdumError):
    """Nothing can be learnt yet, but more rows may put that right."""


def quoted(value: object) -> str:
    """A user's value in double quotes, cut short so that it cannot flood a message."""
    text = str(value)
    return f'"{text}"' if len(text) <= LONGEST_QUOTE else f'"{text[:LONGEST_QUOTE]}..."'


def listed(values: Iterable[object], most: int = 12) -> str:
    """`"a", "b" and "c"`, with a count in place of a long tail."""
    every = list(values)
    words = [quoted(value) for value in every[:most]]
    if len(every) > most:
        words.append(f"{len(every) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "none"


def refuse_all(problems: Sequence[str], advice: str = "") -> None:
    """One error for all the problems, if there are any, so that one run shows them all."""
    if problems:
        raise IdumError(
            ("\n" if len(problems) > 1 else " ").join(filter(None, [*problems, advice]))
        )


def near_spelling(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` most likely stands for, if any is close."""
    folded = {candidate.strip().casefold(): candidate for candidate in candidates}
    close = difflib.get_close_matches(name.strip().casefold(), folded, n=1, cutoff=0.8)
    return folded[close[0]] if close else None


def explained(error: ValidationError) -> str:
    """The first problem that pydantic found, as `users[3].id: what is wrong`."""
    first = error.errors(include_input=False, include_url=False)[0]
    steps = (f"[{s}]" if isinstance(s, int) else f".{s[:LONGEST_QUOTE]}" for s in first["loc"])
    field = "".join(steps).lstrip(".")
    problem = first["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{field}: {problem}." if field else f"{problem}."
