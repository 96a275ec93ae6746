"""Compare models on the same rows, so that their differences have paired intervals."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from idum.allocation import Rule
from idum.allocation.rule import Amount, OfferCosts
from idum.errors import IdumError
from idum.metrics.assessment import Assessment
from idum.metrics.results import ComparedModel, Comparison, Difference, Finding
from idum.model import Model
from idum.settings import Device
from idum.settings import settings as read_settings
from idum.tables import Source, Table
from idum_training.data.log import Log, read_log
from idum_training.data.roles import EvaluationRoles, Roles, TrainingRoles
from idum_training.evaluation.evaluation_set import EvaluationSet, stated_terms
from idum_training.models.registry import check_target, settings_for
from idum_training.prepared_log import PreparedLog, Progress

USUAL_MODELS = ("idum", "idum-paper", "s-learner", "t-learner", "tarnet")


def compare(
    data: Source | Table,
    *,
    models: Sequence[str] = USUAL_MODELS,
    target: Source | Table | None = None,
    seed: int = 0,
    device: Device | None = None,
    progress: Progress = lambda _: None,
    **roles: Unpack[TrainingRoles],
) -> Comparison:
    """Fit each model on the same folds of one log. Nothing is stored.

    `roles` are as in `train`.
    """
    defaults = {name: settings_for(name) for name in models}
    _check_several(len(defaults))
    check_target(models, target)
    log_roles = Roles(**roles)
    prepared = PreparedLog(
        read_log(Table.of(data, log_roles.id), log_roles),
        seed,
        read_settings(device=device).device,
        progress,
    )
    users = None if target is None else Table.of(target)
    assessments = {
        name: prepared.fit(name, settings, users).assessment for name, settings in defaults.items()
    }
    return _paired(assessments, prepared.log, prepared.findings)


def compare_stored(
    data: Source | Table,
    models: Sequence[Model],
    *,
    offers: OfferCosts | None = None,
    budget: Amount | None = None,
    top_k: int | None = None,
    value: float | None = None,
    terms: Rule | Mapping[str, Any] | None = None,
    **roles: Unpack[EvaluationRoles],
) -> Comparison:
    """Judge stored models on a log that none learnt from. `roles` are as in `evaluate`."""
    _check_several(len({model.version for model in models}))
    stated = stated_terms(terms, offers=offers, budget=budget, top_k=top_k, value=value)
    rule = Rule.given(stated) if stated else None
    table = Table.of(data, roles.get("id")).in_memory()
    evaluation_set = EvaluationSet.of(table, models, roles)
    judged = {model.version: evaluation_set.assess(model) for model in models}
    result = _paired(
        {version: assessment for version, (assessment, _) in judged.items()},
        evaluation_set.log,
        evaluation_set.findings,
    )
    if rule is not None:
        policies = {
            m.version: evaluation_set.policy(m.manifest, judged[m.version][1], rule) for m in models
        }
        for version, (figures, gain) in policies.items():
            result["models"][version]["policy"] = figures
            if against_best := result["models"][version]["against_best"]:
                against_best["incremental"] = (gain - policies[result["best"]][1]).interval()
    return result


def _check_several(models: int) -> None:
    if models < 2:
        raise IdumError("Name two or more different models to compare.")


def _paired(assessments: Mapping[str, Assessment], log: Log, findings: list[Finding]) -> Comparison:
    """Rank the models by `advantage`. `against_best` is each figure less the best model's."""
    order = sorted(assessments, key=lambda name: -assessments[name].advantage.values.mean())
    best = assessments[order[0]]
    models: dict[str, ComparedModel] = {}
    for name in order:
        ours = assessments[name]
        against: Difference = {
            "advantage": (ours.advantage - best.advantage).interval(),
            "arms": {
                arm: {
                    key: (figure - best.figures[arm][key]).interval()  # type: ignore[operator]
                    for key, figure in figures.items()
                }
                for arm, figures in ours.figures.items()
            },
        }
        models[name] = {
            **ours.summary(),  # type: ignore[typeddict-item]
            "by_environment": log.by_environment(ours),
            "against_best": None if ours is best else against,
        }
    return {"best": order[0], "models": models, "findings": findings}
