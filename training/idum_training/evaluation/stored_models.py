"""Judge a stored model on a log that it did not learn from."""

from collections.abc import Mapping
from typing import Any, Unpack

from idum.allocation import Rule
from idum.allocation.rule import Amount, OfferCosts
from idum.metrics import results
from idum.model import Model
from idum.tables import Source, Table
from idum_training.audit.summary import design_figures
from idum_training.data.roles import EvaluationRoles
from idum_training.evaluation.evaluation_set import EvaluationSet, stated_terms
from idum_training.evaluation.own_rule import against_rule


def evaluate(
    data: Source | Table,
    model: Model,
    *,
    offers: OfferCosts | None = None,
    budget: Amount | None = None,
    top_k: int | None = None,
    value: float | None = None,
    terms: Rule | Mapping[str, Any] | None = None,
    against: str | None = None,
    **roles: Unpack[EvaluationRoles],
) -> results.Evaluation:
    """The model's verdict and figures on another log, with intervals.

    With a budget or `top_k`, the result also has `policy`. `against` names a column with the offer
    that your own rule gives each user, to compare the model with. `roles` are needed only where
    the log's columns differ from those in training. `terms` is a whole rule, as in `assign`, with
    any conditions and limits.
    """
    if unknown := roles.keys() - EvaluationRoles.__annotations__.keys():
        raise TypeError(f"evaluate() got an unexpected keyword argument {min(unknown)!r}")
    stated = stated_terms(terms, offers=offers, budget=budget, top_k=top_k, value=value)
    as_the_rule_spends = against is not None and not stated.keys() & {"budget", "top_k"}
    rule = Rule.given(stated) if stated and not as_the_rule_spends else None
    table = Table.of(data, roles.get("id")).in_memory()
    column = None if against is None else table.column(against)
    evaluation_set = EvaluationSet.of(table, [model], roles, column)
    assessment, scores = evaluation_set.assess(model)
    return {
        "model": model.version,
        **assessment.summary(),
        "lower_is_better": model.manifest.lower_is_better,
        "design": design_figures(evaluation_set.design),
        "policy": None if rule is None else evaluation_set.policy(model.manifest, scores, rule)[0],
        "against": None
        if column is None
        else against_rule(evaluation_set, model.manifest, scores, column, stated),
        "by_environment": evaluation_set.log.by_environment(assessment),
        "findings": evaluation_set.findings,
    }
