"""What the fit loop asks of a model: one member for each fold, a loss, and a held-out loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from idum_training.models.inputs import Inputs
from idum_training.models.link import Link
from idum_training.models.settings import ModelSettings

Batch = dict[str, Tensor]
"""`x` [rows, columns]; `arm`, `y`, `weight` and `fold` [rows]; and whatever a model adds."""


@dataclass(frozen=True)
class NetworkSpec:
    """What a network must know of a log to be built. It holds none of the log's rows."""

    inputs: Inputs
    link: Link
    arms: int
    """Control included."""
    rows: int
    members: int

    @property
    def columns(self) -> int:
        return len(self.inputs.owner)


class Learner(nn.Module):
    """A network and its loss. It holds one copy of the weights, a member, for each fold.

    Member k never learns from fold k, so every row has a prediction that did not see it. A subclass
    gives `raw`, and may replace `errors` or `loss`.
    """

    def __init__(self, spec: NetworkSpec, settings: ModelSettings) -> None:
        super().__init__()
        self.link = spec.link
        self.settings = settings
        self.arms = spec.arms
        self.members = spec.members
        self.rows = spec.rows

    def raw(self, x: Tensor) -> Tensor:
        """[rows, columns] to [members, rows, arms], before the link."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """The expected outcome under each arm, control first: [members, rows, arms]."""
        return self.link.expected(self.raw(x))

    def errors(self, raw: Tensor, batch: Batch) -> Tensor:
        """[members, rows]: the loss on each row. Early stopping watches it on held-out rows."""
        return self.link.loss(received(raw, batch), batch["y"])

    def loss(self, batch: Batch, step: int) -> Tensor:
        """The scalar that one step of the fit loop minimises."""
        return self.mean(self.errors(self.raw(batch["x"]), batch), batch)

    def adversary(self) -> list[nn.Parameter]:
        """Parameters that move at a tenth of the learning rate."""
        return []

    def training_weights(self, batch: Batch) -> Tensor:
        """[members, rows]: each row's weight, and 0 where it is held out from the member."""
        members = torch.arange(self.members, device=batch["fold"].device)
        return batch["weight"] * (batch["fold"] != members[:, None])

    def mean(self, errors: Tensor, batch: Batch) -> Tensor:
        """The weighted mean over the rows that each member learns from."""
        return (
            (errors * self.training_weights(batch)).mean() * self.members / max(self.members - 1, 1)
        )


def received(by_arm: Tensor, batch: Batch) -> Tensor:
    """[members, rows, arms] to [members, rows]: the arm that each row got."""
    return by_arm.gather(2, batch["arm"].expand(len(by_arm), -1)[..., None])[..., 0]


def first_rows(batch: Batch, rows: int) -> Batch:
    """The batch's first rows. Batches are shuffled, so these are a random sample."""
    return {name: column[:rows] for name, column in batch.items()}
