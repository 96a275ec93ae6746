"""An audited log, ready for any model to be fitted to it and judged on the same folds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.vq import kmeans, vq

from idum.arrays import Integers
from idum.errors import IdumError, quoted
from idum.features.encoder import Encoder
from idum.metrics.assessment import Assessment
from idum.scoring.held_out import HeldOut
from idum.scoring.scorer import Scores
from idum.settings import Device
from idum.tables import Table
from idum_training.audit.design import read_design
from idum_training.audit.leaks import refuse_leaks
from idum_training.audit.summary import design_findings
from idum_training.data import folds
from idum_training.data.finding import Finding
from idum_training.data.log import Log
from idum_training.export.novelty import Novelty
from idum_training.export.served import Served
from idum_training.export.support import fit_support
from idum_training.models.context import FitContext
from idum_training.models.devices import choose_device, seeded
from idum_training.models.fit import out_of_fold
from idum_training.models.inputs import Inputs
from idum_training.models.registry import MODELS
from idum_training.models.settings import Hyper
from idum_training.stability.screen import unstable_features

Progress = Callable[[str], None]
INFERRED_ENVIRONMENTS = 4


@dataclass(frozen=True)
class Fitted:
    job: FitContext
    served: Served
    """On the CPU."""
    assessment: Assessment
    """Of predictions for rows that their networks never saw."""
    held_out: HeldOut
    unstable: dict[str, str]


class PreparedLog:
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
        by_user, by_environment = folds.by_user(log, seed), folds.by_environment(log)
        self.holds_out_environments = by_environment is not None
        self.fold = by_user if by_environment is None else by_environment
        progress("Learning who got an offer, and who would buy anyway")
        self.design = read_design(log, by_user, seed)
        self.nuisance = self.design.nuisance
        self.findings: list[Finding] = [*log.findings, *design_findings(self.design)]

    def job(self, hyper: Hyper, target: Table | None = None) -> FitContext:
        unstable = self.unstable(hyper)
        log = self.log.without(unstable)
        hidden = bool(unstable or (log.environments and not log.reads_environment))
        users = None if target is None else Encoder(log.features).frame(target.read())
        return FitContext(
            log, self.nuisance, self.fold, hyper, self.device, self.seed, hidden, users
        )

    def fit(self, model: str, hyper: Hyper, target: Table | None = None) -> Fitted:
        with seeded(self.seed, self.device, len(self.fold)):
            job = self.job(hyper, target)
            self._progress(f"Fitting {model} on {self.device.type}")
            network, support = MODELS[model].fit(job), fit_support(job)
            outcomes = job.task.link.bounded(out_of_fold(network, job.data)).double().cpu().numpy()
            uplift = self.log.roles.sign * (outcomes[:, 1:] - outcomes[:, :1])
            supported = np.ones(uplift.shape, bool)
            if support is not None:
                supported = (out_of_fold(support, job.data) >= 1).cpu().numpy()
            novelty = Novelty(Inputs(job.log.x, job.log.categorical), job.log.x)
            served = Served(network, job.task.link, novelty, support, job.log.x, job.log.roles.sign)
            del vars(job)["data"]  # As large as the log, and no longer needed.
        evidence = self.design.evidence
        assessment = Assessment(evidence, self.log.arms.names, uplift, supported, cross_fitted=True)
        self.design.refuse_opposite_signs(would_spend=assessment.verdict != "no_effect")
        scores = Scores(
            outcomes[:, 0], uplift, np.zeros(len(uplift), bool), supported & evidence.possible
        )
        user = np.arange(len(uplift)) if self.log.unit is None else self.log.unit
        held_out = HeldOut(
            scores, evidence.effects, np.random.default_rng(0).permutation(user.max() + 1)[user]
        )
        return Fitted(job, served, assessment, held_out, self.unstable(hyper))

    def unstable(self, hyper: Hyper) -> dict[str, str]:
        """The features that a model with these settings leaves out, and why."""
        if hyper.screen and (self.log.environments or hyper.infer_environments):
            return self._screened
        return {}

    @cached_property
    def _screened(self) -> dict[str, str]:
        self._progress("Looking for unstable features")
        group = self.log.environments.group if self.log.environments else self._clusters()
        found = unstable_features(self.log, self.nuisance, group)
        kept = (*self.log.roles.keep, self.log.roles.environment)
        return {name: why for name, why in found.items() if name not in kept}

    def _clusters(self) -> Integers:
        """Stand-ins for environments: groups of similar users."""
        z = Inputs(self.log.x, self.log.categorical).of(self.log.x).numpy()
        centres, _ = kmeans(z[:: 1 + len(z) // 5_000], INFERRED_ENVIRONMENTS, iter=3, rng=self.seed)
        return vq(z, centres)[0].astype(np.int64)

    def stability_findings(self, hyper: Hyper) -> list[Finding]:
        findings = [
            Finding("unstable", f"The model does not use {quoted(name)}: {why}.", name)
            for name, why in self.unstable(hyper).items()
        ]
        if self.log.environments is None:
            message = (
                "No environment was named, so whether each feature's link to the effect holds "
                "over time could not be tested. Name a week, date or region with --environment."
            )
        elif not hyper.screen:
            message = (
                "This model uses every feature, whether or not its link to the effect is stable."
            )
        elif self.log.reads_environment:
            message = (
                f"Later users are taken to have a {quoted(self.log.roles.environment)} too, so the "
                "model reads it. If its values will not come again, name it with --ignore as well."
            )
        elif findings:
            return findings
        else:
            message = "No feature's link to the effect was seen to change between environments."
        return [*findings, Finding("stability", message)]
