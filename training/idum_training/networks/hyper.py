"""Every number that shapes a fit. docs/models.md gives the reason for each default."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Hyper:
    hidden: int = 32
    code: int = 16
    learning_rate: float = 0.01
    batch: int = 512
    rounds: int = 50
    """At most. A round is one pass over the rows, held to between 40 and 120 steps."""
    patience: int = 5
    ridge: float = 1e-4

    # IDUM (Eq. 15). `invariance`, `mask` and `balance` switch off for the paper's three ablations.
    invariance: bool = True
    mask: bool = True
    balance: float = 0.01
    discrepancy: Literal["mmd", "wasserstein"] = "mmd"
    monotonicity: float = 0.01
    monotonicity_sign: Literal["agreement", "printed"] = "agreement"
    separability: float = 0.01
    margin: float = 0.7
    kl: float = 0.01
    keep: float = 0.6
    temperature: float = 0.5
    served_mask: Literal["expected", "top-k"] = "expected"
    sampled_share: float = 0.5
    """The part of the sufficiency loss that is taken on the sampled code, not on the served one."""

    # What the default model adds.
    regularise_every: int = 1
    sparsity: float = 0.0
    shape_price: float = 1.0
    leading: int = 10
    lo: float = 0.3
    hi: float = 4
    quantiles: int = 0
    robust: bool = True
    robust_sparsity: float = 0.5
    teacher: bool = True
    taught_quantiles: int = 8
    taught_rounds: int = 10
    C: float = 0.3
    R: float = 0.05
    calibrate: bool = True
    screen: bool = False
    infer_environments: bool = False
    global_balance: bool = False
    decorrelation: float = 1.0
    """How hard the global balancing weights pull, against their own spread."""
