"""IDUM (Sun et al., ICML 2025): a backbone, two encoders, a mask and heads, fitted to Eq. 15."""

import torch
from torch import Tensor, nn

from idum_training.models.discrepancy import discrepancy
from idum_training.models.idum.basis import Basis
from idum_training.models.idum.mask import Mask
from idum_training.models.idum.settings import IdumSettings
from idum_training.models.layers import Dense, Heads, reverse_gradient
from idum_training.models.learner import Batch, Learner, NetworkSpec, first_rows, received

CODE_NOISE = 0.1
"""The fixed standard deviation of both encoders. The prior is a standard normal."""
KNEE = 0.3
LATER_RIDGE = 0.2
WARM_UP_STEPS = 100
SAMPLED_ROWS = 96
"""The terms that need sampled codes and masks are estimated on this many rows of a batch."""


class Idum(Learner):
    """The paper's network. Subclasses change what the heads mean and what they are fitted to."""

    settings: IdumSettings
    penalty_factors: Tensor
    towers = 1
    """Parallel copies of the whole network in each member."""

    def __init__(
        self,
        spec: NetworkSpec,
        settings: IdumSettings,
        basis: Basis | None = None,
        penalty_factors: Tensor | None = None,
    ) -> None:
        """`basis` adds columns to the inputs. `penalty_factors` [members, features] multiply each
        feature's sparsity penalty.
        """
        super().__init__(spec, settings)
        copies = self.towers * spec.members
        self.basis = Basis(spec.inputs) if basis is None else basis
        self.backbone = Dense(
            copies, len(self.basis.group), settings.hidden, 0.3 if settings.sparsity else 1
        )
        self.sufficiency = Dense(copies, settings.hidden, settings.code)
        self.necessity = Dense(copies, settings.hidden, settings.code, gain=0.3)
        self.mask = Mask(copies, settings) if settings.mask and settings.invariance else None
        self.heads = Heads(copies, settings.code, settings.code, spec.arms)
        self.noise = spec.noise
        factors = torch.ones(spec.members, int(self.basis.group.max()) + 1)
        factors[:, : self.basis.features] = 1.0 if penalty_factors is None else penalty_factors
        self.register_buffer("penalty_factors", factors.repeat(self.towers, 1), persistent=False)

    def represent(self, x: Tensor) -> Tensor:
        """[rows, columns] to the backbone's output, [towers * members, rows, hidden]."""
        return nn.functional.silu(self.backbone(self.basis(x)))

    def predict(self, code: Tensor) -> Tensor:
        """A code to the raw output under each arm, [members, rows, arms]."""
        return self.heads(code)

    def served(self, code: Tensor) -> Tensor:
        """The code under the deterministic mask that scoring uses."""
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
        settings = self.settings
        warm = min(1.0, step / WARM_UP_STEPS)
        hidden = self.represent(batch["x"])
        code = self.sufficiency(hidden)
        terms = {"served": self.mean(self.errors(self.predict(self.served(code)), batch), batch)}
        due = step % settings.regularise_every == 0
        if settings.invariance and due:
            terms["served"] = terms["served"] * (1 - settings.sampled_share)
            terms |= self._pns(hidden, code, batch, warm)
        if settings.balance and due:
            present = self.training_weights(batch) > 0
            gap = discrepancy(
                settings.discrepancy, hidden[-self.members :], batch["arm"], present, self.arms
            )
            terms["balance"] = settings.balance * gap
        if settings.sparsity:
            terms["sparsity"] = warm * self._sparsity()
        return terms

    def _pns(self, hidden: Tensor, code: Tensor, batch: Batch, warm: float) -> dict[str, Tensor]:
        """Sufficiency, monotonicity, separability and KL, on sampled codes under sampled masks."""
        settings = self.settings
        batch = first_rows(batch, SAMPLED_ROWS)
        hidden = hidden[:, :SAMPLED_ROWS]
        code = code[:, :SAMPLED_ROWS]
        offset = self.necessity(hidden.detach())
        sampled = code + CODE_NOISE * torch.randn_like(code)
        mask = twin_mask = self._sampled_mask(sampled, warm)
        apart = offset * mask
        if not settings.shared_mask:
            twin_mask = self._sampled_mask(sampled + offset.detach(), warm)
            apart = (sampled + offset) * twin_mask - sampled * mask
        # The necessity encoder maximises monotonicity, which everything else minimises.
        twin = sampled + reverse_gradient(offset)
        raw, twin_raw = self.predict(torch.cat([sampled * mask, twin * twin_mask], 1)).chunk(2, 1)
        agreement = torch.exp(-(received(raw - twin_raw, batch) ** 2))
        if settings.monotonicity_sign == "printed":
            agreement = 1 - agreement
        distance = (apart.square().sum(2) + 1e-8).sqrt()
        kl = (code.square() + (code + offset).square()).mean(2) / 2
        present = (self.training_weights(batch) > 0).repeat(self.towers, 1)
        return {
            "sufficiency": settings.sampled_share * self.mean(self.errors(raw, batch), batch),
            "monotonicity": settings.monotonicity
            * warm
            * (agreement * present[: self.members]).mean(),
            "separability": settings.separability
            * ((settings.margin - distance).relu() * present).mean(),
            "kl": settings.kl * (kl * present).mean(),
        }

    def _sampled_mask(self, code: Tensor, warm: float) -> Tensor:
        """The Gumbel mask, eased in from the served one."""
        if self.mask is None:
            return torch.ones_like(code)
        sampled = self.mask.sample(code)
        return sampled if warm == 1 else torch.lerp(self.mask(code), sampled, warm)

    def _sparsity(self) -> Tensor:
        """A concave group penalty on the backbone: the sum of log(1 + |w| / KNEE) over the inputs.

        It is scaled by noise / sqrt(rows), the size of the gradient that a useless feature gets.
        """
        squares = self.backbone.weight.square().sum(2)
        norms = (
            torch.zeros_like(self.penalty_factors).index_add(1, self.basis.group, squares) + 1e-8
        ).sqrt()
        groups = KNEE * (self.penalty_factors * torch.log1p(norms / KNEE)).sum()
        # Without this, small first weights and large later ones would dodge the penalty.
        later = (self.sufficiency.weight, self.heads.first.weight, self.heads.weight)
        later_ridge = LATER_RIDGE * sum(weight.square().sum() for weight in later)
        return (
            self.settings.sparsity
            * self.noise
            / self.rows**0.5
            * (groups + later_ridge)
            / self.members
        )
