"""Targeted logs over six weeks, in which most features are noise and the users later change.

The seed of a world draws its laws (which features matter, and how), so five seeds are five
different problems. The users are drawn from a separate stream.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from idum.arrays import Floats, Integers
from idum_training.simulation.simulated_log import WEEKS, SimulatedLog, record

ECHOES = 6
CAUSES = 8


@dataclass(frozen=True)
class Targeted:
    """One family of worlds."""

    features: int = 40
    effect: Literal["smooth", "steps", "none"] = "smooth"
    echo: Literal["effect", "response"] | None = None
    """What the unstable features follow: the true uplift, or the user's own hidden response."""
    covariate_shift: bool = True
    long_tails: bool = False
    base_logit: float = -1.7
    targeting: float = 0.7
    treated_logit: float = -0.2

    def __call__(
        self, users: int, laws: np.random.Generator, rng: np.random.Generator, shifted: bool
    ) -> SimulatedLog:
        order = laws.permutation(self.features)
        causes = order[:CAUSES]
        echoes = order[CAUSES : CAUSES + ECHOES]
        week = rng.integers(WEEKS, size=users)
        latent = self._users(week, laws, rng, shifted)
        logit, buy_probability = self._buy_probability(latent[:, causes], week, laws)
        uniform_draw = rng.random(users)

        # Marketers favour likely buyers, and give out more coupons as the weeks go by.
        appeal = (logit - self.base_logit) + 0.4 * latent[:, causes[4]]
        chance = expit(self.treated_logit + self.targeting * appeal + 0.1 * (week - 2.5))
        given = (rng.random(users) < chance.clip(0.02, 0.98)).astype(np.int64)

        if self.echo:
            signal = 10 * (buy_probability[:, 1] - buy_probability[:, 0])
            if self.echo == "response":
                signal = 1.2 * (
                    (uniform_draw < buy_probability[:, 1]) * 1.0
                    - (uniform_draw < buy_probability[:, 0])
                )
            strength = laws.uniform(0.2, 1.6, (WEEKS, ECHOES))[week]
            noise = rng.normal(size=(users, ECHOES))
            latent[:, echoes] = (-1.0 if shifted else strength) * signal[:, None] + noise
        seen = _long_tailed(latent, laws) if self.long_tails else latent
        features = {f"x{j}": seen[:, j].astype(np.float32) for j in range(self.features)}
        week = np.full(users, WEEKS) if shifted else week
        return record(features, week, ["coupon"], given, buy_probability, uniform_draw)

    def _users(
        self,
        week: Integers,
        laws: np.random.Generator,
        rng: np.random.Generator,
        shifted: bool,
    ) -> Floats:
        """Correlated normal features whose means wander a little from week to week."""
        loadings = laws.normal(0, 0.25, (4, self.features))
        wander = laws.normal(0, 0.1, (WEEKS, self.features))
        move = laws.choice([-0.7, 0.7], self.features)
        spread = laws.uniform(0.9, 1.3, self.features)
        own = rng.normal(size=(len(week), self.features))
        latent = (own + rng.normal(size=(len(week), 4)) @ loadings) / np.sqrt(
            1 + (loadings**2).sum(0)
        )
        if shifted and self.covariate_shift:
            return np.asarray(latent * spread + move)
        return np.asarray(latent + wander[week])

    def _buy_probability(
        self, x: Floats, week: Integers, laws: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The baseline's logit, and the probability of buying without and with the coupon."""
        b = laws.uniform(0.6, 1.2, 6) * laws.choice([-1, 1], 6)
        e = laws.uniform(0.6, 1.2, 4) * laws.choice([-1, 1], 4)
        cut = laws.uniform(-0.6, 0.6, 4)
        logit = self.base_logit + (
            0.5 * b[0] * x[:, 0]
            + 0.5 * b[1] * np.tanh(1.5 * x[:, 1])
            + 0.3 * b[2] * (np.abs(x[:, 2]) - 0.8)
            + 0.2 * b[3] * x[:, 3] * np.tanh(x[:, 0])
            + 0.3 * b[4] * x[:, 3]
            + 0.2 * b[5] * x[:, 4]
            + 0.04 * (week - 2.5)
        )
        without = expit(logit)
        if self.effect == "smooth":
            with_coupon = expit(
                logit
                + 0.3
                + 0.35 * e[0] * np.tanh(x[:, 4])
                + 0.25 * e[1] * x[:, 5]
                + 0.3 * e[2] * np.tanh(x[:, 6]) * np.tanh(x[:, 7] + 0.5)
                + 0.2 * e[3] * np.sin(1.3 * x[:, 0])
            )
        elif self.effect == "steps":
            above = x[:, 4:8] > cut
            steps = (
                0.08 * above[:, 0]
                + 0.07 * (above[:, 1] & ~above[:, 2])
                - 0.05 * (above[:, 3] & ~above[:, 0])
            )
            with_coupon = (without + steps).clip(0.001, 0.999)
        else:
            with_coupon = without
        return logit, np.column_stack([without, with_coupon])


def _long_tailed(latent: Floats, laws: np.random.Generator) -> Floats:
    """Show each feature as a shop records it: an amount, a count, or an amount that is often 0."""
    kind = laws.integers(3, size=latent.shape[1])
    amount = np.exp(latent * laws.uniform(0.8, 1.6, latent.shape[1]))
    return np.select([kind == 0, kind == 1], [amount, np.floor(3 * amount)], (amount - 0.5).clip(0))
