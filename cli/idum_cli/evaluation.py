"""idum evaluate and idum compare."""

from typing import Annotated, Any

from typer import Option

from idum.errors import IdumError
from idum_cli import options as o
from idum_cli.output import print_json, progress, say


def evaluate(
    data: o.Data,
    treatment: o.TreatmentAsTrained = None,
    outcome: o.OutcomeAsTrained = None,
    control: o.Control = None,
    id: o.Id = None,
    environment: o.Environment = None,
    propensity: o.Propensity = None,
    cluster: o.Cluster = None,
    randomised: o.Randomised = None,
    offer: o.Offers = None,
    budget: o.Budget = None,
    top_k: o.TopK = None,
    value: o.Value = None,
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
            o.open_table(data, encoding, id),
            model,
            treatment=treatment,
            outcome=outcome,
            control=control,
            id=id,
            environment=environment,
            propensity=propensity,
            cluster=cluster,
            randomised=randomised,
            **o.rule(offer, budget, top_k, value),
        )
    if json:
        return print_json(result)
    from idum_cli import figures

    figures.print_findings(result)
    figures.print_assessment(result, outcome or model.manifest.outcome)
    if result["policy"]:
        say(figures.policy_line(result["policy"]))
    return figures.print_environments(result["by_environment"] or {})


def compare(
    data: o.Data,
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
    control: o.Control = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    environment: o.Environment = None,
    propensity: o.Propensity = None,
    cluster: o.Cluster = None,
    randomised: o.Randomised = None,
    lower_is_better: o.LowerIsBetter = False,
    categorical: o.Categorical = None,
    keep: o.Keep = None,
    offer: o.Offers = None,
    budget: o.Budget = None,
    top_k: o.TopK = None,
    value: o.Value = None,
    target: o.Target = None,
    seed: o.Seed = 0,
    store: o.StoreFolder = None,
    device: o.Device = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Compare models on one log, with paired intervals."""
    table, rule = o.open_table(data, encoding, id), o.rule(offer, budget, top_k, value)
    names = o.column_lists(table, models=models, versions=versions)
    columns: dict[str, Any] = {
        "treatment": treatment,
        "outcome": outcome,
        "control": control,
        "id": id,
        "environment": environment,
        "propensity": propensity,
        "cluster": cluster,
        "randomised": randomised,
    }
    if versions and (models or ignore or categorical or keep or target or lower_is_better):
        raise IdumError(
            "--versions are already trained, so they take no --models, --ignore, "
            "--categorical, --keep, --lower-is-better or --target."
        )
    if not versions and (treatment is None or outcome is None):
        raise IdumError(
            "Give --treatment and --outcome to fit models, or --versions to judge stored ones."
        )
    if not versions and any(part is not None for part in rule.values()):
        raise IdumError(
            "Offers and budgets are compared between stored models. Name them with --versions."
        )
    with progress() as step:
        from idum.model import load
        from idum_training.evaluation import comparison

        if versions:
            stored = [load(store, version) for version in names["versions"]]
            result = comparison.compare_stored(table, stored, **rule, **columns)
        else:
            result = comparison.compare(
                table,
                **columns,
                **o.column_lists(table, ignore=ignore, categorical=categorical, keep=keep),
                lower_is_better=lower_is_better,
                models=names["models"] or comparison.USUAL_MODELS,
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
