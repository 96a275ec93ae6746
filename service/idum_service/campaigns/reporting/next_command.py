"""What to run after an export, so that the next model forgets no earlier log."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idum.bundle.lineage import Lineage
from idum.tables import find_column

if TYPE_CHECKING:
    from idum_service.campaigns.reporting.export import Export


def next_steps(export: Export, path: Path) -> list[str]:
    """Lines for the user. The last is a command: `idum train` on the model's logs and this one.

    It is `idum retrain` if the model learnt from campaigns that are in no file, or if a file is no
    longer as it was: the export may have been written over it.
    """
    lineage = Lineage.of(export.bundle) if export.bundle else Lineage(files=[])
    files = [file for file in lineage.files if file.path] if lineage else []
    paths = [file.find(export.store.root) for file in files]
    if (lineage and lineage.campaigns) or None in paths or any(file.encoding for file in files):
        return ["To learn from it, and from all that the model learnt from:", "idum retrain"]
    earlier = [_nearby(each) for each in paths if each and each != path.resolve()]
    said = "`idum retrain` learns from every campaign with no export. To train on this one by hand"
    if lineage is None or len(files) < len(lineage.files):
        said += ", put the model's own log before it, or that will be forgotten"
    command = ["idum", "train", *earlier, str(path), *_flags(export, alone=not earlier)]
    return [f"{said}:", shlex.join(command)]


def _flags(export: Export, alone: bool) -> list[str]:
    """Those that the model was trained with. An export that is `alone` lacks some columns."""
    names = export.names
    trained: Mapping[str, Any] = export.bundle.manifest.settings["columns"] if export.bundle else {}
    columns = [names.treatment, *(f.name for f in export.features), *export.other_fields]
    flags = [(flag, getattr(names, flag)) for flag in ("treatment", "control", "outcome", "id")]
    flags.append(("propensity", (not alone and trained.get("propensity")) or names.propensity))
    if export.costed_offers or (trained.get("cost") and not alone):
        flags.append(("cost", names.cost))
    for flag in ("environment", "cluster"):
        if name := trained.get(flag):
            flags.append(("ignore" if alone and name in export.other_fields else flag, name))
    for flag in ("ignore", "categorical", "keep"):
        flags += [(flag, name) for name in trained.get(flag, ())]
    of_columns = ("environment", "cluster", "ignore", "categorical", "keep")
    words = [
        word
        for flag, text in flags
        if not (alone and flag in of_columns and not find_column(text, columns))
        for word in (f"--{flag}", text)
    ]
    amounts = trained.get("amounts") or {}
    if all(find_column(offer, amounts) for offer in export.campaign.terms.offers):
        words += ["--amounts", ",".join(f"{arm}={amount:.12g}" for arm, amount in amounts.items())]
    if not alone and trained.get("randomised") is not None:
        words.append("--randomised" if trained["randomised"] else "--targeted")
    facts = export.campaign.state.facts
    return words + ["--lower-is-better"] * bool(facts and facts.lower_is_better)


def _nearby(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
