"""idum evaluate and idum compare."""

from typing import Annotated

from typer import Option

from idum.errors import IdumError
from idum_cli import options as o
from idum_cli.flag_groups import (
    ColumnFlags,
    RuleFlags,
    TrainingFlags,
    rule_arguments,
    training_arguments,
    with_flag_groups,
)
from idum_cli.output import print_json, progress, say


@with_flag_groups
def evaluate(
    data: o.Data,
    *,
    treatment: o.TreatmentAsTrained = None,
    outcome: o.OutcomeAsTrained = None,
    columns: ColumnFlags,
    rule: RuleFlags,
    terms: o.TermsFile = None,
    against: Annotated[
        str | None, o.column("The offer that your own rule gives each user, to compare with.")
    ] = None,
    version: o.Version = None,
    store: o.StoreFolder = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Judge a stored model on another log. Columns are named as in training, unless given."""
    with progress() as step:
        from idum.model import load
        from idum_training.evaluation.stored_models import evaluate

        step("Evaluating")
        model = load(store, version)
        result = evaluate(
            o.open_table(data, encoding, columns["id"]),
            model,
            treatment=treatment,
            outcome=outcome,
            **columns,
            **rule_arguments(rule),
            terms=o.read_terms(terms),
            against=against,
        )
    if json:
        return print_json(result)
    from idum_cli import figures

    figures.print_findings(result)
    figures.print_assessment(result, outcome or model.manifest.outcome)
    if result["policy"]:
        say(figures.policy_line(result["policy"]))
    if result["against"]:
        figures.print_against(result["against"])
    return figures.print_environments(result["by_environment"] or {})


@with_flag_groups
def compare(
    data: o.Data,
    *,
    models: Annotated[
        list[str] | None,
        Option("--models", "--model", metavar="NAME,NAME", help="Models to fit on this log."),
    ] = None,
    versions: Annotated[
        list[str] | None,
        Option(
            "--versions", "--version", metavar="V,V", help="Stored models to judge on it instead."
        ),
    ] = None,
    treatment: o.TreatmentAsTrained = None,
    outcome: o.OutcomeAsTrained = None,
    columns: ColumnFlags,
    training: TrainingFlags,
    rule: RuleFlags,
    terms: o.TermsFile = None,
    target: o.Target = None,
    seed: o.Seed = 0,
    store: o.StoreFolder = None,
    device: o.Device = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Compare models on one log, with paired intervals."""
    table = o.open_table(data, encoding, columns["id"])
    with progress() as step:
        from idum.model import load
        from idum_training.evaluation import comparison

        if versions:
            if models or target or any(training.values()):
                raise IdumError(
                    "--versions are already trained, so they take no --models, --ignore, "
                    "--categorical, --keep, --lower-is-better, --amounts or --target."
                )
            stored = [load(store, version) for version in o.names(versions)]
            result = comparison.compare_stored(
                table,
                stored,
                treatment=treatment,
                outcome=outcome,
                **columns,
                **rule_arguments(rule),
                terms=o.read_terms(terms),
            )
        elif treatment is None or outcome is None:
            raise IdumError(
                "Give --treatment and --outcome to fit models, or --versions to judge stored ones."
            )
        elif terms or any(part is not None for part in rule.values()):
            raise IdumError(
                "Offers and budgets are compared between stored models. Name them with --versions."
            )
        else:
            result = comparison.compare(
                table,
                treatment=treatment,
                outcome=outcome,
                **columns,
                **training_arguments(training, table),
                models=o.names(models) or comparison.USUAL_MODELS,
                target=target and o.open_table(target, encoding),
                seed=seed,
                device=device,
                progress=step,
            )
    if json:
        return print_json(result)
    from idum_cli import figures

    figures.print_findings(result)
    return figures.print_comparison(result)
