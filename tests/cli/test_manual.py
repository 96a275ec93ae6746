"""The manual's commands work as written, and its links lead somewhere."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.main import get_command

from idum.settings import Settings
from idum_cli.main import app
from tests.support.logs import QUICK_FLAGS
from tests.support.servers import free_port, program

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_commands(page, folder, *changes):
    """In this environment, and on a free port. `make` only says what it would do."""
    program("curl")
    script = f'source() {{ :; }}; make() {{ command make -n -C "{ROOT}" "$@"; }}\n'
    script += "".join(blocks(page, "sh")).replace("8000", str(free_port()))
    for written, instead in changes:
        assert written in script
        script = script.replace(written, instead)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with (
        (folder / "said").open("w") as said,
        subprocess.Popen(
            ["bash", "-ec", script],
            cwd=folder,
            env=os.environ | {"PATH": path, "no_proxy": "*"},
            stdout=said,
            start_new_session=True,
        ) as shell,
    ):
        shell.wait()
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, (folder / "said").read_text()
    return (folder / "said").read_text()


def test_the_readmes_commands_give_the_answer_that_it_shows(tmp_path):
    said = run_commands("README.md", tmp_path)
    assert all(command in said for command in ("idum demo", "pytest"))
    (got,) = json.loads(said.splitlines()[-1])["results"]
    (shown,) = json.loads(*blocks("README.md", "json"))["results"]
    # Another processor trains a slightly different model.
    assert got.pop("uplift") == pytest.approx(shown.pop("uplift"), abs=0.03)
    assert got == pytest.approx(shown, abs=0.03)


def test_the_walk_through_runs_on_a_file_of_hillstroms_shape(tmp_path):
    rng, rows = np.random.default_rng(0), 9_000
    history, womens = rng.lognormal(5, 1, rows).round(2), rng.integers(2, size=rows)
    segment = rng.choice(["No E-Mail", "Mens E-Mail", "Womens E-Mail"], rows)
    lift = np.where(segment == "Womens E-Mail", 0.3 * womens, 0.2 * (segment == "Mens E-Mail"))
    columns = {
        "recency": rng.integers(1, 13, rows),
        "history_segment": np.where(history < 100, "1) $0 - $100", "7) $1,000 +"),
        "history": history,
        "mens": rng.integers(2, size=rows),
        "womens": womens,
        "zip_code": rng.choice(["Urban", "Rural"], rows),
        "newbie": rng.integers(2, size=rows),
        "channel": rng.choice(["Web", "Phone"], rows),
        "segment": segment,
        "visit": (rng.random(rows) < 0.1 + lift).astype(int),
    }
    pl.DataFrame(columns | {"conversion": 0, "spend": 0}).write_csv(tmp_path / "hillstrom.csv")
    two_weeks = ("for week in 1 2 3 4", "for week in 1 2")
    # The README's commands train the default model, and the demo retrains it.
    quick_model = ("idum train", " ".join(["idum train", *QUICK_FLAGS]))
    said = run_commands("docs/walk-through.md", tmp_path, two_weeks, quick_model)
    assert '"campaign":"week-1","dry_run":false,"decided":0' in said
    assert said.count("Recorded 4,500 outcomes") == 2
    assert "Extra" in (tmp_path / "week-2.html").read_text()
    assert len(list(tmp_path.glob("models/*/manifest.json"))) == 3
    assert len(re.findall(r"^week-\d .* to .* #+$", said, re.M)) == 2


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, name, anchor)


def test_every_command_and_setting_is_in_the_manual():
    commands = (ROOT / "docs/command-line.md").read_text()
    assert [name for name in get_command(app).commands if f"`idum {name}" not in commands] == []
    settings = (ROOT / "docs/deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"IDUM_{name.upper()}" not in settings] == []
