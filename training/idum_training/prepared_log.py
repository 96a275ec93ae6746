"""An audited log, ready for any model to be fitted to it and judged on the same folds."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from idum.arrays import Flags, Floats
from idum.errors import IdumError, quoted
from idum.features.encoder import Encoder
from idum.metrics.assessment import Assessment
from idum.metrics.results import Finding
from idum.scoring.held_out import HeldOut
from idum.scoring.scorer import Scores
from idum.settings import Device
from idum.tables import Table
from idum_training.audit.design import read_design
from idum_training.audit.leaks import refuse_leaks
from idum_training.audit.summary import design_findings
from idum_training.data import folds
from idum_training.data.log import Log
from idum_training.export.fitted_model import FittedModel
from idum_training.export.novelty import Novelty
from idum_training.export.served import ServedModel
from idum_training.export.support import fit_support
from idum_training.models.context import FitContext
from idum_training.models.devices import choose_device, seeded
from idum_training.models.fit import out_of_fold
from idum_training.models.registry import MODELS
from idum_training.models.settings import ModelSettings
from idum_training.stability.screen import unstable_features

Progress = Callable[[str], None]


class PreparedLog:
    """A log with the work that no model changes: the audit, the folds and the nuisance models.

    Each `fit` adds one model's settings to make a `FitContext`, from which the model's networks
    take their sizes as a `NetworkSpec`.
    """

    def __init__(
        self, log: Log, seed: int, device: Device, progress: Progress = lambda _: None
    ) -> None:
        if not 0 <= seed < 2**31:
            raise IdumError(f"A seed is a whole number from 0 to {2**31 - 1:,}; got {seed}.")
        self.log = log = log.shuffled()
        self.seed = seed
        self.device = choose_device(device)
        self._progress = progress
        if log.environments and len(log.environments.names) < 2:
            raise IdumError(
                f"Column {quoted(log.roles.environment)} never varies, "
                "and --environment needs two values or more."
            )
        progress("Auditing the log")
        refuse_leaks(log)
        by_user = folds.by_user(log, seed)
        by_environment = folds.by_environment(log)
        self.holds_out_environments = by_environment is not None
        self.fold = by_user if by_environment is None else by_environment
        progress("Learning who got an offer, and who would buy anyway")
        self.design = read_design(log, by_user, seed)
        self.nuisance = self.design.nuisance
        self.findings: list[Finding] = [*log.findings, *design_findings(self.design)]

    def context(self, settings: ModelSettings, target: Table | None = None) -> FitContext:
        """What a model with these settings is fitted from: this log, less unstable features."""
        unstable = self.unstable(settings)
        log = self.log.without(unstable)
        hidden = bool(unstable or (log.environments and not log.reads_environment))
        users = None if target is None else Encoder(log.features).frame(target.read())
        return FitContext(
            log, self.nuisance, self.fold, settings, self.device, self.seed, hidden, users
        )

    def fit(self, model: str, settings: ModelSettings, target: Table | None = None) -> FittedModel:
        """Fit the named model, and judge it on each row by the member that never saw the row."""
        with seeded(self.seed, self.device, len(self.fold)):
            context = self.context(settings, target)
            self._progress(f"Fitting {model} on {self.device.type}")
            trained = MODELS[model].fit(context)
            support = fit_support(context)
            outcomes = context.spec.link.bounded(torch.tensor(trained.held_out)).numpy()
            uplift = self.log.roles.sign * (outcomes[:, 1:] - outcomes[:, :1])
            supported = np.ones(uplift.shape, bool)
            if support is not None:
                supported = (out_of_fold(support, context.data) >= 1).cpu().numpy()
            users = context.log.x[context.log.typical]
            novelty = Novelty(context.inputs, users)
            served = ServedModel(
                trained.network, context.spec.link, novelty, support, users, self.log.roles.sign
            )
            vars(context).pop("data", None)  # As large as the log, and no longer needed.
            uncertainty = served.uncertainty(context.log.x)
        assessment, held_out = self._assess(outcomes[:, 0], uplift, supported, uncertainty)
        return FittedModel(context, served, assessment, held_out, self.unstable(settings))

    def _assess(
        self, baseline: Floats, uplift: Floats, supported: Flags, uncertainty: Floats
    ) -> tuple[Assessment, HeldOut]:
        """Judge out-of-fold predictions: `baseline` is [rows], and the others [rows, arms]."""
        dr_scores = self.design.dr_scores
        assessment = Assessment(
            dr_scores, self.log.arms.names, uplift, supported, cross_fitted=True
        )
        self.design.refuse_opposite_signs(would_spend=assessment.verdict != "no_effect")
        scores = Scores(
            baseline,
            uplift,
            np.zeros(len(uplift), bool),
            supported & dr_scores.possible,
            uncertainty=uncertainty,
        )
        user = np.arange(len(uplift)) if self.log.unit is None else self.log.unit
        held_out = HeldOut(
            scores, dr_scores.effects, np.random.default_rng(0).permutation(user.max() + 1)[user]
        )
        return assessment, held_out

    def unstable(self, settings: ModelSettings) -> dict[str, str]:
        """The features that a model with these settings leaves out, and why."""
        if settings.screen and self.log.environments:
            return self._screened
        return {}

    @cached_property
    def _screened(self) -> dict[str, str]:
        """The screen's result, which is the same for every model."""
        self._progress("Looking for unstable features")
        assert self.log.environments is not None
        found = unstable_features(self.log, self.nuisance, self.log.environments.group)
        kept = (*self.log.roles.keep, self.log.roles.environment)
        return {name: why for name, why in found.items() if name not in kept}
