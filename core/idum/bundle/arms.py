"""The arms that a model answers for: those that it was fitted to, and sizes on their curve."""

import math
import re

import numpy as np

from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed, quoted
from idum.tables import find_column

_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


def scored_arms(manifest: Manifest) -> tuple[str, ...]:
    """The arms that scores are given for. Named sizes are among them, up to the largest tried."""
    if manifest.amounts is None:
        return manifest.arms
    return tuple(
        name
        for name, amount in manifest.amounts.items()
        if name in manifest.arms or amount <= (manifest.largest_amount or 0)
    )


def cost_error(manifest: Manifest, arm: str) -> float | None:
    """`Manifest.cost_errors` for any arm that can be offered; None if its cost was not learnt.

    An untried size has the larger error of the fitted sizes beside it.
    """
    errors = manifest.cost_errors or {}
    if not errors or arm in manifest.arms:
        return errors.get(arm)
    below = sum(amount_of(manifest, name) < amount_of(manifest, arm) for name in manifest.arms)
    above = min(below, len(manifest.arms) - 1)
    beside = manifest.arms[max(below - 1, 0) : above + 1]
    return max(errors[name] for name in beside) if errors.keys() >= {*beside} else None


def find_arm(manifest: Manifest, name: str) -> str | None:
    """The model's own name for an arm that can be offered; None for any other."""
    arms = scored_arms(manifest)
    if (arm := find_column(name, arms)) is not None or manifest.amounts is None:
        return arm
    amount = amount_of(manifest, name)
    named = [arm for arm in arms if manifest.amounts[arm] == amount]
    if named:
        return named[0]
    return written(amount) if 0 < amount <= (manifest.largest_amount or 0) else None


def arm_named(manifest: Manifest, name: str) -> str:
    """`find_arm`, or an error that says what can be offered."""
    if (arm := find_arm(manifest, name)) is not None:
        return arm
    largest = manifest.largest_amount or 0
    if amount_of(manifest, name) > largest:
        raise IdumError(
            f"The size {quoted(name)} is above {written(largest)}, the largest that the model's "
            "log tried, so its effect is not known. Offer a smaller one, or try it first."
        )
    known = f"The model has no arm {quoted(name)}. Its arms are {listed(scored_arms(manifest), 16)}"
    if _is_numeric(manifest):
        known += f", or any amount above 0 and up to {written(largest)}"
    elif manifest.amounts:
        known += "; for another size, name it in --amounts and train again"
    raise IdumError(f"{known}.")


def amount_of(manifest: Manifest, name: str) -> float:
    """NaN unless the name is a size's. If the log's sizes were numbers, any number is one."""
    amounts = manifest.amounts or {}
    if (known := find_column(name, amounts)) is not None:
        return amounts[known]
    return _number(name) if _is_numeric(manifest) else math.nan


def written(amount: float) -> str:
    """The name of a size that has no other: 7 or 7.5, with no exponent."""
    return np.format_float_positional(amount, trim="-")


def _is_numeric(manifest: Manifest) -> bool:
    amounts = manifest.amounts
    return amounts is not None and all(_number(arm) == amounts[arm] for arm in manifest.arms)


def _number(name: str) -> float:
    return float(name) if _NUMBER.fullmatch(name.strip()) else math.nan
