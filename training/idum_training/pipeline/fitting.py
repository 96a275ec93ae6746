"""Fit a model to one log, and gather what its bundle needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from idum.bundle.lineage import LogFile, Period
from idum.metrics.results import Finding
from idum.settings import Device
from idum.tables import Table
from idum_training.audit.experiments import as_experiment
from idum_training.costs.evidence import refuse_too_few_discounts
from idum_training.costs.fitting import with_costs
from idum_training.data.experiment import Experiment
from idum_training.data.fingerprints import Fingerprints
from idum_training.data.log import Log, read_log
from idum_training.data.roles import Roles
from idum_training.export.fitted_model import FittedModel
from idum_training.models.settings import ModelSettings
from idum_training.prepared_log import PreparedLog, Progress
from idum_training.stability.findings import stability_findings


@dataclass(frozen=True)
class FitOptions:
    """Which model to fit, and how."""

    model: str
    settings: ModelSettings
    seed: int
    device: Device
    progress: Progress
    target: Table | None = None

    def prepare(self, log: Log) -> PreparedLog:
        return PreparedLog(log, self.seed, self.device, self.progress)


@dataclass(frozen=True)
class Fit:
    """A fitted model, and the logs behind it."""

    prepared: PreparedLog
    fitted: FittedModel
    rows: int
    """Before any were thinned."""
    findings: list[Finding]
    fingerprints: Sequence[Fingerprints]
    experiments: Callable[[], Sequence[Experiment]]
    """The raw rows that the log's `source_row` counts through. They may have to be read again."""
    periods: Sequence[Period] = ()


def fit_one(table: Table, file: LogFile, roles: Roles, options: FitOptions) -> Fit:
    prepared = options.prepare(read_log(table, roles))
    refuse_too_few_discounts(prepared.log.roles.cost, [prepared.log])
    fitted, of_costs = with_costs(prepared.fit(options.model, options.settings, options.target))
    screened = stability_findings(prepared.log, fitted.unstable, options.settings.screen)
    return Fit(
        prepared,
        fitted,
        rows=len(prepared.log.y),
        findings=[*prepared.findings, *screened, *of_costs],
        fingerprints=[fitted.context.log.fingerprints()],
        experiments=lambda: [as_experiment(table.name, file, table, prepared.design)],
    )
