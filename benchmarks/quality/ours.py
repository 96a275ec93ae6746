"""Our own models on a problem. A contender is a model's name, then any changes to its settings."""

from functools import cache

import numpy as np
import polars as pl
import torch

from benchmarks.quality.cache import Predictions
from benchmarks.quality.problem import Problem
from idum.arrays import Floats
from idum.bundle.files import OUTPUTS
from idum.features.encoder import Encoder
from idum.tables import Table
from idum_training.data.log import read_log
from idum_training.data.roles import Roles
from idum_training.export.fitted_model import FittedModel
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

    def predict(self, contender: str) -> Predictions:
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
        predictions = {"verdict": np.array(fitted.assessment.summary()["verdict"])}
        for name, users in self.problem.tests.items():
            predictions[name] = served(fitted, users, "uplift")[:, 0]
            predictions[f"{name} uncertainty"] = served(fitted, users, "uncertainty")[:, 0]
        return predictions


def served(fitted: FittedModel, users: pl.DataFrame, output: str) -> Floats:
    """One output of the network that is exported, by its name in the graph."""
    x = torch.tensor(Encoder(fitted.context.log.features).frame(users))
    with torch.no_grad():
        parts = [fitted.served(part)[OUTPUTS.index(output)] for part in x.split(4_096)]
    return torch.cat(parts).double().numpy()
