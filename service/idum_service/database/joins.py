"""Tell a join by id that missed by mistake from one that only names other users.

Two signs count. Ids that missed nearly spell ids that are known, as `7` does `007`. Or nothing
matched, and the two sides have different forms, such as e-mail addresses and numbers.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from idum.errors import IdumError, quoted
from idum.tables.ids import EMAIL, UUID, canonical

FEWEST_IDS = 10
"""A shorter list says too little about the form of its ids."""
SAMPLE_IDS = 50_000
"""How many of the known ids are read, to compare with those that missed."""
FEWEST_NEAR_MISSES = 3
CHANCE_SHARE = 0.01
"""Some ids of two long lists nearly spell each other by chance, but not this share of them."""

_NUMBERED = re.compile(r"(\D{0,12})[0-9]+")
_THOUSANDS = re.compile(r"[0-9]{1,3}([, ][0-9]{3})+")


class Unmatched(IdumError):
    """A join by id missed in a way that looks like a mistake."""

    def __init__(self, cause: str, cure: str = "Write the ids alike on both sides.") -> None:
        super().__init__(
            f"{cause} Nothing was stored or spent. {cure} If they really are different users, "
            'add --allow-unmatched ("allow_unmatched": true).'
        )


def loosely(id: str) -> str:
    """What is left of an id without what exports add or drop: case, quotes, leading zeros."""
    id = canonical(canonical(id).strip("'\"={}\ufeff\u200b")).casefold()
    if not id.isalnum() and (UUID.fullmatch(id) or _THOUSANDS.fullmatch(id)):
        id = re.sub("[-, ]", "", id)
    return id.lstrip("0") or id


def form(id: str) -> str:
    """The kind of id, in words."""
    id = canonical(id)
    if numbered := _NUMBERED.fullmatch(id):
        return f"{quoted(numbered[1])} and a number" if numbered[1] else "numbers"
    if EMAIL.fullmatch(id):
        return "e-mail addresses"
    return "UUIDs" if UUID.fullmatch(id) else "free text"


def common_form(ids: Sequence[str]) -> str | None:
    """The form of nearly all of a list's ids, if it is long enough to have one."""
    if len(ids) < FEWEST_IDS:
        return None
    forms = Counter(map(form, ids[:: len(ids) // 1_000 + 1]))
    ((commonest, count),) = forms.most_common(1)
    return commonest if count >= 0.9 * forms.total() else None


def has_form(ids: Iterable[str], wanted: str) -> bool:
    return any(form(id) == wanted for id in ids)


def check_near_misses(
    given: Collection[str], missed: Collection[str], known: Collection[str], holder: str
) -> None:
    """`missed` are those of `given` that `holder` does not have; `known` is a sample of its ids."""
    if not known:
        return
    spellings = {loosely(id): id for id in known}
    near = [(id, spellings[loose]) for id in missed if (loose := loosely(id)) in spellings]
    if near:  # A list that has both spellings tells them apart on purpose.
        listed = set(map(canonical, given))
        near = [(id, other) for id, other in near if canonical(other) not in listed]
    if len(near) >= max(FEWEST_NEAR_MISSES, CHANCE_SHARE * min(len(missed), len(known))):
        id, other = near[0]
        raise Unmatched(
            f"At least {len(near):,} ids are unknown to {holder}, but nearly spell one that it "
            f"has, as {quoted(id)} does {quoted(other)}."
        )


def check_join(
    given: Sequence[str], missed: Collection[str], known: Sequence[str], holder: str
) -> None:
    """Both signs, for a list that should name users whom `holder` has."""
    check_near_misses(given, missed, known, holder)
    theirs = common_form(given) if len(missed) == len(given) else None
    if theirs and len(known) >= FEWEST_IDS and not has_form(known, theirs):
        raise Unmatched(
            f"None of the {len(given):,} ids is known to {holder}. They are {theirs}, such as "
            f"{quoted(given[0])}, where its own are {form(known[0])}."
        )
