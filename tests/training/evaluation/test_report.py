import os
import re
import subprocess

from idum_training.evaluation.report import training_report
from tests.support.servers import program

MARKUP = "<img src=x onerror=alert(1)>"


def rendered(path, folder):
    """The page as Chromium has parsed it."""
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync"
    )
    command = [
        program("chromium"),
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        path.as_uri(),
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_the_report_leads_with_its_verdict_and_needs_nothing_else(model, tmp_path):
    page = rendered(model.path / "report.html", tmp_path)
    headings = re.findall(r"<h[12]>([^<:]*)", page)
    assert headings[:7] == [
        "Targeting pays",
        "Qini curve",
        "What a budget buys",
        "Calibration",
        "Results by environment",
        "The features that drive uplift",
        "What the audit found",
    ]
    assert page.count("<svg") == 5
    assert not re.search(r"\b(src|href)=|<script|\bnan\b", page)


def test_users_text_stays_text(model):
    text = model.manifest.model_dump_json()
    for name in ("c5", "recency", "bought", "none", "week"):
        text = text.replace(f'"{name}"', f'"{MARKUP}{name}"')
    page = training_report(type(model.manifest).model_validate_json(text))
    assert "<img" not in page
    assert all(f"&gt;{name}" in page for name in ("c5", "recency", "bought", "none", "week"))
