import json
import shutil
from contextlib import nullcontext

import polars as pl
import pytest

import idum
from idum import IdumError
from idum.bundle.store import Store, check_compatible
from idum.errors import Conflict
from idum.features.schema import describe
from tests.support.logs import shop_users


def publish(store, model, version):
    files = {name: (model.path / name).read_bytes() for name in model.manifest.checksums}
    return store.publish(model.manifest.model_copy(update={"version": version}), files)


def test_the_first_model_is_current_and_later_ones_wait(tmp_path, model):
    store = Store(tmp_path)
    for version in ("b", "a", "c"):
        publish(store, model, version)
    assert store.current() == "b"
    store.promote("c")
    store.promote("a")
    assert [store.current(), store.rollback(), store.rollback()] == ["a", "c", "b"]
    with pytest.raises(IdumError, match="none to roll back to"):
        store.rollback()
    with pytest.raises(IdumError, match="no version"):
        store.promote("../b")


def test_a_bundle_copied_alone_loads(tmp_path, model):
    copy, users = shutil.copytree(model.path, tmp_path / "anywhere"), shop_users(50)
    assert sorted(path.name for path in copy.iterdir()) == [
        "fingerprints.parquet",
        "held_out.parquet",
        "lineage.json",
        "manifest.json",
        "model.onnx",
        "report.html",
    ]
    for folder in (copy, tmp_path):
        assert idum.load(folder).score(users).equals(model.score(users))


def test_a_damaged_or_newer_bundle_is_refused(tmp_path, model):
    copy = shutil.copytree(model.path, tmp_path / "v")
    (copy / "model.onnx").write_bytes((copy / "model.onnx").read_bytes()[:-1])
    with pytest.raises(IdumError, match="does not match its checksum"):
        idum.load(tmp_path)
    (copy / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(IdumError, match="Upgrade idum"):
        idum.load(tmp_path)


def test_a_full_disk_leaves_the_store_as_it_was(tmp_path, model, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    store = Store(tmp_path)
    publish(store, model, "a")
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        publish(store, model, "b")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("old", "new", "fits"),
    [
        (["40", "50"], ["2024-01-01", "2024-02-01"], False),
        (["2024-01-01", "2024-02-01"], ["40", "50"], False),
        (["45110", "45111"], ["2024-01-01", "2024-02-01"], False),
        (["1", "2"], ["low", "high"], False),
        (["low", "high"], ["1", "2"], False),
        (["2024-01-01", "2024-02-01"], ["19723", "19754"], True),
        (["1", "7"], ["1", "2", "3+"], True),
        (pl.Series(["Y", "N"], dtype=pl.Categorical), ["Y", "N"], True),
    ],
)
def test_a_model_stands_in_only_if_it_reads_what_callers_send(model, old, new, fits):
    manifests = [
        model.manifest.model_copy(update={"features": (describe(pl.Series(name, cells)),)})
        for name, cells in (("last_seen", old), ("Last Seen", new))
    ]
    with nullcontext() if fits else pytest.raises(Conflict, match='for "Last Seen"'):
        check_compatible(*manifests, arms=[])


def test_a_model_that_lowers_its_outcome_does_not_stand_in_for_one_that_raises_it(model):
    opposite = model.manifest.model_copy(update={"lower_is_better": True})
    with pytest.raises(Conflict, match="to lower its outcome"):
        check_compatible(model.manifest, opposite, arms=[])
