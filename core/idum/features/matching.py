"""Which of a caller's names stands for each of a model's features."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from idum.errors import IdumError, listed, near_spelling, quoted, refuse_all
from idum.features.schema import Feature
from idum.tables import values

MOST_NAMES = 5_000


@dataclass(frozen=True)
class Match:
    keys: dict[str, str]
    """The caller's spelling of each feature that they gave, in the model's order."""
    problems: tuple[str, ...]

    def whole(self) -> dict[str, str]:
        refuse_all(self.problems)
        return self.keys


def match(features: Sequence[Feature], given: Sequence[str], noun: str) -> Match:
    """Closer spellings are paired first, and no name stands for two features."""
    if len(given) > MOST_NAMES + len(features):
        raise IdumError(f"There are over {MOST_NAMES:,} {noun}s that the model does not read.")
    names = [feature.name for feature in features]
    found = {name: name for name in set(names) & set(given)}
    problems: dict[str, str] = {}
    for form in (values.folded, values.name_key):
        wanted = _by_form(form, [n for n in names if n not in found and n not in problems])
        offered = _by_form(form, sorted(set(given) - set(found.values())) if wanted else [])
        for key in wanted.keys() & offered.keys():
            if len(wanted[key]) == len(offered[key]) == 1:
                found[wanted[key][0]] = offered[key][0]
            else:
                problems |= dict.fromkeys(
                    wanted[key],
                    f"The model reads {listed(wanted[key])}, and it is not clear how that goes "
                    f"with {listed(offered[key])}. Use the model's spelling.",
                )
    extra = sorted(set(given) - set(found.values()))
    needed = []
    for feature in features:
        if feature.name in found or feature.name in problems:
            continue
        if near := near_spelling(feature.name, extra):
            problems[feature.name] = (
                f"The {noun} {quoted(feature.name)} is absent, and {quoted(near)} nearly "
                "spells it. Use the model's spelling."
            )
        elif not feature.optional:
            needed.append(feature.name)
    messages = list(dict.fromkeys(problems[name] for name in names if name in problems))
    if needed:
        messages.append(f"The model needs the {noun}{'s' * (len(needed) > 1)} {listed(needed)}.")
    return Match({name: found[name] for name in names if name in found}, tuple(messages))


def _by_form(form: Callable[[str], str], names: Sequence[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[form(name)].append(name)
    return groups
