"""IDUM (Sun et al., ICML 2025): a backbone, two encoders, a mask and heads, fitted to Eq. 15."""

import torch
from torch import Tensor, nn

from idum_training.models.discrepancy import discrepancy
from idum_training.models.idum.basis import Basis
from idum_training.models.idum.mask import Mask
from idum_training.models.layers import Dense, Heads, reverse_gradient
from idum_training.models.learner import Batch, Learner, NetworkSpec, first_rows, received
from idum_training.models.settings import Hyper

CODE_NOISE = 0.1
"""The fixed standard deviation of both encoders. The prior is a standard normal."""
KNEE = 0.3
LATER_RIDGE = 0.2
WARM_UP_STEPS = 100
SAMPLED_ROWS = 96
"""The terms that need sampled codes and masks are estimated on this many rows of a batch."""


class Idum(Learner):
    """The paper's network. Subclasses change what the heads mean and what they are fitted to."""

    prices: Tensor
    towers = 1
    """Parallel copies of the whole network in each member."""

    def __init__(self, task: NetworkSpec, hyper: Hyper) -> None:
        super().__init__(task, hyper)
        copies = self.towers * task.members
        self.basis = Basis(task.inputs, task.leading, hyper.quantiles, task.steps)
        self.backbone = Dense(
            copies, len(self.basis.group), hyper.hidden, 0.3 if hyper.sparsity else 1
        )
        self.sufficiency = Dense(copies, hyper.hidden, hyper.code)
        self.necessity = Dense(copies, hyper.hidden, hyper.code, gain=0.3)
        self.mask = Mask(copies, hyper) if hyper.mask and hyper.invariance else None
        self.heads = Heads(copies, hyper.code, hyper.code, task.arms)
        self.noise = task.noise
        prices = torch.ones(task.members, int(self.basis.group.max()) + 1)
        prices[:, : self.basis.features] = 1.0 if task.prices is None else task.prices
        self.register_buffer("prices", prices.repeat(self.towers, 1), persistent=False)

    def represent(self, x: Tensor) -> Tensor:
        return nn.functional.silu(self.backbone(self.basis(x)))

    def predict(self, code: Tensor) -> Tensor:
        return self.heads(code)

    def served(self, code: Tensor) -> Tensor:
        return code if self.mask is None else code * self.mask(code)

    def raw(self, x: Tensor) -> Tensor:
        return self.predict(self.masked_code(x))

    def masked_code(self, x: Tensor) -> Tensor:
        return self.served(self.sufficiency(self.represent(x)))

    def adversary(self) -> list[nn.Parameter]:
        return list(self.necessity.parameters())

    def loss(self, batch: Batch, step: int) -> Tensor:
        return torch.stack(list(self.terms(batch, step).values())).sum()

    def terms(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Each weighted term of the objective, by name."""
        hyper, warm = self.hyper, min(1.0, step / WARM_UP_STEPS)
        hidden = self.represent(batch["x"])
        code = self.sufficiency(hidden)
        terms = {"served": self.mean(self.errors(self.predict(self.served(code)), batch), batch)}
        due = step % hyper.regularise_every == 0
        if hyper.invariance and due:
            terms["served"] = terms["served"] * (1 - hyper.sampled_share)
            terms |= self._pns(hidden, code, batch, warm)
        if hyper.balance and due:
            present = self.shares(batch) > 0
            gap = discrepancy(
                hyper.discrepancy, hidden[-self.members :], batch["arm"], present, self.arms
            )
            terms["balance"] = hyper.balance * gap
        if hyper.sparsity:
            terms["sparsity"] = warm * self._sparsity()
        return terms

    def _pns(self, hidden: Tensor, code: Tensor, batch: Batch, warm: float) -> dict[str, Tensor]:
        """Sufficiency, monotonicity, separability and KL, on sampled codes under sampled masks."""
        hyper, batch = self.hyper, first_rows(batch, SAMPLED_ROWS)
        hidden, code = hidden[:, :SAMPLED_ROWS], code[:, :SAMPLED_ROWS]
        offset = self.necessity(hidden.detach())
        sampled = code + CODE_NOISE * torch.randn_like(code)
        mask = torch.ones_like(code) if self.mask is None else self._sampled_mask(sampled, warm)
        # The necessity encoder maximises monotonicity, which everything else minimises.
        twin = sampled + reverse_gradient(offset)
        raw, twin_raw = self.predict(torch.cat([sampled * mask, twin * mask], 1)).chunk(2, 1)
        agreement = torch.exp(-(received(raw - twin_raw, batch) ** 2))
        if hyper.monotonicity_sign == "printed":
            agreement = 1 - agreement
        distance = ((offset * mask).square().sum(2) + 1e-8).sqrt()
        kl = (code.square() + (code + offset).square()).mean(2) / 2
        present = (self.shares(batch) > 0).repeat(self.towers, 1)
        return {
            "sufficiency": hyper.sampled_share * self.mean(self.errors(raw, batch), batch),
            "monotonicity": hyper.monotonicity
            * warm
            * (agreement * present[: self.members]).mean(),
            "separability": hyper.separability
            * ((hyper.margin - distance).relu() * present).mean(),
            "kl": hyper.kl * (kl * present).mean(),
        }

    def _sampled_mask(self, code: Tensor, warm: float) -> Tensor:
        """The Gumbel mask, eased in from the served one."""
        assert self.mask is not None
        sampled = self.mask.sample(code)
        return sampled if warm == 1 else torch.lerp(self.mask(code), sampled, warm)

    def _sparsity(self) -> Tensor:
        """A concave penalty on each group's weights, at the size of the noise in their gradient."""
        squares = self.backbone.weight.square().sum(2)
        norms = (
            torch.zeros_like(self.prices).index_add(1, self.basis.group, squares) + 1e-8
        ).sqrt()
        groups = KNEE * (self.prices * torch.log1p(norms / KNEE)).sum()
        # Without this, small first weights and large later ones would dodge the penalty.
        later = (self.sufficiency.weight, self.heads.first.weight, self.heads.weight)
        dodge = LATER_RIDGE * sum(weight.square().sum() for weight in later)
        return self.hyper.sparsity * self.noise / self.rows**0.5 * (groups + dodge) / self.members
