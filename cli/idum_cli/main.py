"""Put the commands together. Each imports what it needs when it runs, so that `--help` is quick."""

import gc
import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from idum.errors import IdumError
from idum_cli import (
    campaign,
    demo,
    evaluation,
    models,
    monitoring,
    retraining,
    scoring,
    serving,
    training,
)
from idum_cli.campaign.exclusions import exclude_everywhere
from idum_cli.output import only_json

EXTRAS = {"ray": "ray"} | dict.fromkeys(
    ["httpx", "lightgbm", "onnx", "onnxscript", "optuna", "scipy", "torch"], "train"
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    training.train,
    retraining.retrain,
    scoring.score,
    scoring.assign,
    evaluation.evaluate,
    evaluation.compare,
    training.tune,
    training.simulate,
    monitoring.drift,
    serving.serve,
):
    app.command()(command)
app.command("exclude")(exclude_everywhere)
app.add_typer(campaign.campaign, name="campaign")
app.add_typer(serving.features, name="features")
app.add_typer(models.models, name="models")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("idum"))
        raise typer.Exit


@app.callback()
def _idum(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Who should get a coupon: learn uplift from a log, then score users and assign offers."""


def main() -> None:
    """A user's mistake is one message and exit code 2."""
    gc.set_threshold(100_000)  # Commands make millions of small objects, and few cycles.
    wants_json = "--json" in sys.argv and "--help" not in sys.argv
    try:
        with only_json() if wants_json else nullcontext():
            app(prog_name="idum")
    except IdumError as error:
        message = str(error)
    except ModuleNotFoundError as error:
        if not (extra := EXTRAS.get((error.name or "").partition(".")[0])):
            raise
        message = (
            f'This command needs {error.name}. Install the "{extra}" extra: '
            f'pip install ".[cpu,{extra}]".'
        )
    except OSError as error:
        message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
