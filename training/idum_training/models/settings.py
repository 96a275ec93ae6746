"""Every number that shapes a fit. docs/models.md gives the reason for each default."""

from dataclasses import dataclass, field
from typing import Any, Literal


def _within(default: float, least: float, most: float = 1e4) -> Any:
    """pydantic checks a user's value against this metadata, so this file need not import it."""
    return field(default=default, metadata={"ge": least, "le": most})


@dataclass(frozen=True)
class Hyper:
    hidden: int = _within(32, 1, 1024)
    code: int = _within(16, 1, 1024)
    learning_rate: float = _within(0.01, 1e-6, 1)
    batch: int = _within(512, 32, 2**20)
    rounds: int = _within(50, 1, 1024)
    """At most. A round is one pass over the rows, held to between 40 and 120 steps."""
    patience: int = _within(5, 1, 1024)
    ridge: float = _within(1e-4, 0)

    # IDUM (Eq. 15). `invariance`, `mask` and `balance` switch off for the paper's three ablations.
    invariance: bool = True
    mask: bool = True
    balance: float = _within(0.01, 0)
    discrepancy: Literal["mmd", "wasserstein"] = "mmd"
    monotonicity: float = _within(0.01, 0)
    monotonicity_sign: Literal["agreement", "printed"] = "agreement"
    separability: float = _within(0.01, 0)
    margin: float = _within(0.7, 0)
    kl: float = _within(0.01, 0)
    keep: float = _within(0.6, 1e-6, 1)
    temperature: float = _within(0.5, 0.01)
    served_mask: Literal["expected", "top-k"] = "expected"
    sampled_share: float = _within(0.5, 1e-6, 1)
    """The part of the sufficiency loss that is taken on the sampled code, not on the served one."""
    regularise_every: int = _within(1, 1, 1024)
    """The PNS and balancing terms cost more than the rest of a step, so they may skip steps."""

    # What the default model adds.
    sparsity: float = _within(0.0, 0)
    shapes: bool = True
    trees: bool = True
    steps: bool = True
    regression: bool = True
    quantiles: int = _within(8, 0, 64)
    calibrate: bool = True
    screen: bool = False
    infer_environments: bool = False

    reconstruction: float = _within(0.1, 0)
    global_balance: bool = False
    decorrelation: float = _within(1.0, 0)
    """How hard the global balancing weights pull, against their own spread."""


DEFAULT_MODEL: dict[str, Any] = {
    "sparsity": 0.3,
    "hidden": 16,
    "code": 8,
    "ridge": 1e-7,
    "rounds": 20,
    "patience": 3,
    "screen": True,
    "regularise_every": 8,
    "sampled_share": 0.1,
    "kl": 0.002,
}
"""Where the model `idum` differs from the settings above, which are the paper's."""
