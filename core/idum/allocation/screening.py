"""Put a rule's conditions to users a batch at a time, and check its fields against them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from idum.allocation.conditions import Fields, unknown_fields
from idum.allocation.limits import Restrictions


@dataclass(frozen=True)
class FieldsSeen:
    """What one batch of users showed of the fields that a rule names."""

    found: frozenset[str]
    """The rule's fields for which some user has a value."""
    names: frozenset[str]
    """All the batch's fields, for a message."""

    @classmethod
    def of(cls, rule: Restrictions, users: Fields) -> Self:
        named = rule.named_fields
        found = frozenset(filter(users.has, named))
        return cls(found, frozenset(users.names() if len(found) < len(named) else ()))


def check_fields(rule: Restrictions, batches: Sequence[FieldsSeen]) -> None:
    """A field that no user of any batch has is an error, since it is most likely misspelt."""
    missing = [name for name in rule.named_fields if not any(name in b.found for b in batches)]
    if missing:
        raise unknown_fields(missing, frozenset().union(*(batch.names for batch in batches)))
