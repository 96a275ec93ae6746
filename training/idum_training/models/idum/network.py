"""IDUM (Sun et al., ICML 2025): a backbone, two encoders, a mask and heads, fitted to Eq. 15."""

import torch
from torch import Tensor, nn

from idum_training.models.discrepancy import discrepancy
from idum_training.models.idum.mask import Mask
from idum_training.models.idum.settings import ObjectiveSettings
from idum_training.models.layers import Dense, Heads, reverse_gradient
from idum_training.models.learner import Batch, Learner, NetworkSpec, first_rows, received

CODE_NOISE = 0.1
"""The fixed standard deviation of both encoders. The prior is a standard normal."""
WARM_UP_STEPS = 100
SAMPLED_ROWS = 96
"""The terms that need sampled codes and masks are estimated on this many rows of a batch."""


class Idum(Learner):
    """The paper's network. Subclasses change what the heads mean and what they are fitted to."""

    settings: ObjectiveSettings

    def __init__(
        self,
        spec: NetworkSpec,
        settings: ObjectiveSettings,
        columns: int | None = None,
        heads: int | None = None,
    ) -> None:
        """By default it reads the spec's columns, and has a head for each arm."""
        super().__init__(spec, settings)
        members = spec.members
        self.backbone = Dense(members, columns or spec.columns, settings.hidden)
        self.sufficiency = Dense(members, settings.hidden, settings.code)
        self.necessity = Dense(members, settings.hidden, settings.code, gain=0.3)
        self.mask = Mask(members, settings) if settings.mask and settings.invariance else None
        self.heads = Heads(members, settings.code, settings.code, heads or spec.arms)

    def represent(self, x: Tensor) -> Tensor:
        """[rows, columns] to the backbone's output, [members, rows, hidden]."""
        return nn.functional.silu(self.backbone(x))

    def factual(self, raw: Tensor, batch: Batch) -> Tensor:
        """[members, rows]: the output on which the two codes are to disagree."""
        return received(raw, batch)

    def served(self, code: Tensor) -> Tensor:
        """The code under the deterministic mask that scoring uses."""
        return code if self.mask is None else code * self.mask(code)

    def raw(self, x: Tensor) -> Tensor:
        return self.heads(self.masked_code(x))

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
        terms = {"served": self.mean(self.errors(self.heads(self.served(code)), batch), batch)}
        due = step % settings.regularise_every == 0
        if settings.invariance and due:
            terms["served"] = terms["served"] * (1 - settings.sampled_share)
            terms |= self._pns(hidden, code, batch, warm)
        if settings.balance and due:
            present = self.training_weights(batch) > 0
            gap = discrepancy(settings.discrepancy, hidden, batch["arm"], present, self.arms)
            terms["balance"] = settings.balance * gap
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
        raw, twin_raw = self.heads(torch.cat([sampled * mask, twin * twin_mask], 1)).chunk(2, 1)
        agreement = torch.exp(-(self.factual(raw - twin_raw, batch) ** 2))
        if settings.monotonicity_sign == "printed":
            agreement = 1 - agreement
        distance = (apart.square().sum(2) + 1e-8).sqrt()
        kl = (code.square() + (code + offset).square()).mean(2) / 2
        present = self.training_weights(batch) > 0
        return {
            "sufficiency": settings.sampled_share * self.mean(self.errors(raw, batch), batch),
            "monotonicity": settings.monotonicity * warm * (agreement * present).mean(),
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
