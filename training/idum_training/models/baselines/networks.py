"""The networks that the two papers compare against."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from idum_training.models.baselines.settings import CfrnetSettings, DgbrSettings, GbrSettings
from idum_training.models.discrepancy import discrepancy
from idum_training.models.layers import Dense, Heads, mlp
from idum_training.models.learner import Batch, Learner, NetworkSpec, received
from idum_training.models.settings import WidthSettings

EXPERTS = 3


class SLearner(Learner):
    """One network, with the arm as one more input."""

    def __init__(self, spec: NetworkSpec, settings: WidthSettings) -> None:
        super().__init__(spec, settings)
        self.first = Dense(spec.members, spec.columns, settings.hidden)
        self.by_arm = nn.Parameter(torch.randn(spec.members, 1, spec.arms, settings.hidden) * 0.3)
        self.rest = mlp(spec.members, settings.hidden, settings.code, 1)

    def raw(self, x: Tensor) -> Tensor:
        hidden = silu(self.first(x)[:, :, None] + self.by_arm)
        return self.rest(hidden.flatten(1, 2)).reshape(self.members, -1, self.arms)


class TLearner(Learner):
    """A whole network for each arm."""

    def __init__(self, spec: NetworkSpec, settings: WidthSettings) -> None:
        super().__init__(spec, settings)
        self.networks = mlp(
            spec.arms * spec.members, spec.columns, settings.hidden, settings.code, 1
        )

    def raw(self, x: Tensor) -> Tensor:
        return self.networks(x).reshape(self.arms, self.members, -1).permute(1, 2, 0)


class Tarnet(Learner):
    """A shared trunk and a head for each arm."""

    def __init__(self, spec: NetworkSpec, settings: WidthSettings) -> None:
        super().__init__(spec, settings)
        self.trunk = mlp(spec.members, spec.columns, settings.hidden, settings.code)
        self.heads = Heads(spec.members, settings.code, settings.code, spec.arms)

    def raw(self, x: Tensor) -> Tensor:
        return self.heads(self.trunk(x))

    def loss(self, batch: Batch, step: int) -> Tensor:
        code = self.trunk(batch["x"])
        raw = self.heads(code)
        return self.mean(self.errors(raw, batch), batch) + self.regulariser(code, raw, batch)

    def regulariser(self, code: Tensor, raw: Tensor, batch: Batch) -> Tensor | float:
        """What a relative of TARNet adds to its loss."""
        return 0.0


class Cfrnet(Tarnet):
    """TARNet, with the arms' unit-length codes drawn together."""

    settings: CfrnetSettings

    def regulariser(self, code: Tensor, raw: Tensor, batch: Batch) -> Tensor:
        present = self.training_weights(batch) > 0
        return self.settings.balance * discrepancy(
            self.settings.discrepancy, code, batch["arm"], present, self.arms
        )


class Dragonnet(Tarnet):
    """TARNet with a propensity head, and targeted regularisation."""

    def __init__(self, spec: NetworkSpec, settings: WidthSettings) -> None:
        super().__init__(spec, settings)
        self.propensity = Dense(spec.members, settings.code, spec.arms, gain=0.1)
        self.epsilon = nn.Parameter(torch.zeros(spec.members, 1, spec.arms))

    def regulariser(self, code: Tensor, raw: Tensor, batch: Batch) -> Tensor:
        logits = self.propensity(code)
        fitted = self.link.expected(raw) + self.link.spread * self.epsilon / (
            logits.softmax(2) + 0.01
        )
        targeted = ((batch["y"] - received(fitted, batch)) / self.link.spread) ** 2 / 2
        return self.mean(arm_errors(logits, batch) + targeted, batch)


class Dgbr(Tarnet):
    """A logistic head for each arm on an autoencoder's code. With equal weights, this is DLR."""

    settings: DgbrSettings

    def __init__(self, spec: NetworkSpec, settings: DgbrSettings) -> None:
        super().__init__(spec, settings)
        self.heads = Dense(spec.members, settings.code, spec.arms, gain=0.3)  # type: ignore[assignment]
        self.decoder = Dense(spec.members, settings.code, spec.columns)

    def regulariser(self, code: Tensor, raw: Tensor, batch: Batch) -> Tensor:
        lasso = (self.trunk.get_parameter("0.weight").square().sum(2) + 1e-8).sqrt().sum(1).mean()
        rebuilt = self.mean((self.decoder(code) - batch["x"]).square().mean(2), batch)
        return (
            self.settings.reconstruction * rebuilt + self.settings.sparsity / self.rows**0.5 * lasso
        )


class Gbr(Learner):
    """A logistic (or linear) regression for each arm. With equal weights, this is plain LR."""

    def __init__(self, spec: NetworkSpec, settings: GbrSettings) -> None:
        super().__init__(spec, settings)
        self.linear = Dense(spec.members, spec.columns, spec.arms, gain=0.0)

    def raw(self, x: Tensor) -> Tensor:
        return self.linear(x)


class Euen(Learner):
    """A control tower and an uplift tower. Treated rows do not teach the control tower."""

    def __init__(self, spec: NetworkSpec, settings: WidthSettings) -> None:
        super().__init__(spec, settings)
        self.control = mlp(spec.members, spec.columns, settings.hidden, settings.code, 1)
        self.uplift = mlp(
            spec.members, spec.columns, settings.hidden, settings.code, spec.arms - 1, last_gain=0.1
        )

    def raw(self, x: Tensor) -> Tensor:
        control = self.control(x)
        return torch.cat([control, control.detach() + self.uplift(x)], 2)


class Teed(Euen):
    """A reconstruction from its abstract: the uplift tower fits weighted doubly robust effects."""

    def forward(self, x: Tensor) -> Tensor:
        baseline = self.link.expected(self.control(x))
        return torch.cat([baseline, baseline + self.link.spread * self.uplift(x)], 2)

    def raw(self, x: Tensor) -> Tensor:
        return torch.cat([self.control(x), self.uplift(x)], 2)

    def errors(self, raw: Tensor, batch: Batch) -> Tensor:
        baseline = self.link.loss(raw[..., 0], batch["y"]) * (batch["arm"] == 0)
        misses = (raw[..., 1:] - batch["effects"] / self.link.spread).square()
        return baseline + (misses * batch["reliability"]).mean(2) / 8


class Unite(Learner):
    """A multi-gate mixture of experts gives m, e and tau, fitted to y = m + tau (t - e)."""

    def __init__(self, spec: NetworkSpec, settings: WidthSettings) -> None:
        super().__init__(spec, settings)
        self.experts = mlp(EXPERTS * spec.members, spec.columns, settings.hidden, settings.code)
        self.gates = Dense(spec.members, spec.columns, 3 * EXPERTS, gain=0.1)
        self.towers = nn.ModuleList(
            mlp(spec.members, settings.code, settings.code, outputs, last_gain=0.3)
            for outputs in (1, spec.arms, spec.arms)
        )

    def raw(self, x: Tensor) -> Tensor:
        experts = self.experts(x).unflatten(0, (EXPERTS, -1)).permute(1, 2, 0, 3)
        gates = self.gates(x).unflatten(2, (3, EXPERTS)).softmax(3)
        mixed = [(gates[:, :, tower, :, None] * experts).sum(2) for tower in range(3)]
        return torch.cat([tower(code) for tower, code in zip(self.towers, mixed, strict=True)], 2)

    def forward(self, x: Tensor) -> Tensor:
        return self._outcomes(self.raw(x))

    def _outcomes(self, raw: Tensor) -> Tensor:
        mean, logits, effects = raw.split([1, self.arms, self.arms], 2)
        centred = effects - (effects * logits.softmax(2).detach()).sum(2, keepdim=True)
        return self.link.expected(mean) + self.link.spread * centred

    def errors(self, raw: Tensor, batch: Batch) -> Tensor:
        robinson = ((batch["y"] - received(self._outcomes(raw), batch)) / self.link.spread) ** 2 / 2
        logits = raw[..., 1 : 1 + self.arms]
        return robinson + self.link.loss(raw[..., 0], batch["y"]) + arm_errors(logits, batch)


def arm_errors(logits: Tensor, batch: Batch) -> Tensor:
    """[members, rows]: the cross-entropy of the arm received."""
    return -received(logits.log_softmax(2), batch)
