"""The whole served model as one module: raw features in, the bundle's outputs out."""

import numpy as np
import torch
from torch import Tensor, nn

from idum.arrays import Floats, Matrix
from idum.bundle.files import OUTPUTS, REPRESENTATION_AXES
from idum_training.export.novelty import Novelty
from idum_training.export.support import Support
from idum_training.models.idum.network import Idum
from idum_training.models.link import Link

SAMPLE_ROWS = 1_000


class ServedModel(nn.Module):
    """The network, with the checks on novelty and support, as one module on the CPU."""

    axes: Tensor

    def __init__(
        self,
        network: nn.Module,
        link: Link,
        novelty: Novelty,
        support: Support | None,
        x: Matrix,
        sign: int = 1,
    ) -> None:
        """`sign` is -1 where uplift is the fall in the outcome."""
        super().__init__()
        self.sign = sign
        self.network = network
        self.link = link
        self.novelty = novelty
        self.support = support
        self.cost: nn.Module | None = None
        self.cpu().eval().requires_grad_(False)
        self._sample = torch.tensor(x[np.random.default_rng(0).permutation(len(x))[:SAMPLE_ROWS]])
        codes = self._codes(novelty.inputs(self._sample))
        spreads, axes = torch.linalg.svd(codes - codes.mean(0), full_matrices=False)[1:]
        axes = (axes * (spreads > 0.05 * spreads[0])[:, None])[:REPRESENTATION_AXES]
        self.register_buffer(
            "axes", nn.functional.pad(axes.T, (0, REPRESENTATION_AXES - len(axes)))
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Raw features [rows, features] to the bundle's outputs.

        They are the baseline [rows], uplift [rows, arms], novelty [rows], support [rows, arms], the
        representation [rows, axes], and uncertainty [rows, arms]. The representation is the
        principal axes of IDUM's masked code, or 0 for other models. Once `cost` is set, the cost
        [rows, arms] follows.
        """
        columns = self.novelty.inputs(x)
        unbounded, uncertainty = self.network(columns)
        outcomes = self.link.bounded(unbounded)
        uplift = self.sign * (outcomes[:, 1:] - outcomes[:, :1])
        support = torch.ones_like(uplift) if self.support is None else self.support(columns).mean(0)
        return (
            outcomes[:, 0],
            uplift,
            self.novelty(x, columns),
            support,
            self._codes(columns) @ self.axes,
            uncertainty,
            *([] if self.cost is None else [self.cost(columns, outcomes)]),
        )

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of what `forward` gives."""
        return OUTPUTS[:-1] if self.cost is None else OUTPUTS

    def uncertainty(self, x: Matrix) -> Floats:
        """[rows, arms]: that output alone, for a whole log."""
        chunks = np.array_split(x, 1 + len(x) // 4_096)
        parts = [self.network(self.novelty.inputs.of(chunk))[1] for chunk in chunks]
        return torch.cat(parts).double().numpy()

    def _codes(self, columns: Tensor) -> Tensor:
        """[rows, width]: every IDUM network's masked code, side by side.

        The exporter merges these steps with the same ones in the network, so they run once.
        """
        parts = [part for part in self.network.modules() if isinstance(part, Idum)]
        codes = [part.masked_code(columns).mT.flatten(0, 1) for part in parts]
        return torch.cat(codes).T if codes else 0 * columns[:, :1]

    def importance(self) -> tuple[Floats, Floats]:
        """Permutation importance, as two arrays [features].

        The first is how far uplift moves (root mean square) when the feature is shuffled. The
        second is the largest such move in any prediction, over the spread of its kind. Every arm is
        set against the one whose uplift varies most, since little is at stake in a flat one.
        """

        def predictions(columns: Tensor) -> Tensor:
            outcomes = self.link.bounded(self.network(columns)[0])
            return torch.cat([outcomes[:, :1], outcomes[:, 1:] - outcomes[:, :1]], 1)

        inputs = self.novelty.inputs
        columns = inputs(self._sample)
        usual = predictions(columns)
        shuffled = (
            torch.where(inputs.owner == j, columns.roll(1, 0), columns)
            for j in range(self._sample.shape[1])
        )
        squares = torch.stack(
            [(predictions(changed) - usual).square().mean(0) for changed in shuffled]
        ).double()
        spreads = usual.std(0)
        spreads[1:] = spreads[1:].max()
        relative = squares.sqrt() / (spreads + 1e-3 * self.link.spread)
        return squares[:, 1:].mean(1).sqrt().numpy(), relative.amax(1).numpy()
