"""Our own models on a problem. A contender is a model's name, then any changes to its settings."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.quality.problem import Problem
from idum.features.encoder import Encoder
from idum.tables import Table
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.models.registry import MODELS, settings_for
from idum_training.prepared_log import PreparedLog

WITHOUT_ENVIRONMENT = "no-environment"


class Ours:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.seed = seed
        self._prepared = cache(self._prepare)

    def _prepare(self, environment: str | None) -> PreparedLog:
        table = self.problem.train.select(
            *self.problem.features, "t", "y", *filter(None, [environment])
        )
        return PreparedLog(
            read_log(
                Table(table),
                Roles("t", "y", environment=environment, randomised=self.problem.declared),
            ),
            self.seed,
            "cpu",
        )

    def predict(self, contender: str) -> dict[str, NDArray[np.float64]]:
        """`idum,mask=false,no-environment` is `idum` with no mask, and with no `--environment`."""
        model, *changes = contender.split(",")
        prepared = self._prepared(
            None if WITHOUT_ENVIRONMENT in changes else self.problem.environment
        )
        settings = dict(change.split("=") for change in changes if change != WITHOUT_ENVIRONMENT)
        # TEED alone reads it: the features of the users that it will be judged on.
        target = Table(list(self.problem.tests.values())[-1].select(self.problem.features))
        fitted = prepared.fit(
            model, settings_for(model, settings), target if MODELS[model].needs_target else None
        )
        encoder = Encoder(fitted.context.log.features)
        return {
            name: np.concatenate(
                [
                    fitted.served(part)[1][:, 0]
                    for part in torch.tensor(encoder.frame(users)).split(4_096)
                ]
            )
            for name, users in self.problem.tests.items()
        } | {"verdict": np.array(fitted.assessment.summary()["verdict"])}
