import numpy as np
import polars as pl
import pytest

from idum.errors import IdumError
from idum.tables import Table
from idum_training.data.log import Log, read_log
from idum_training.data.roles import Roles

NAMED = ["none", "c10", "c5"] * 100


def read(treatment, chance=None, **roles) -> Log:
    random = np.random.default_rng(0)
    rows = len(treatment)
    frame = pl.DataFrame({"t": treatment, "y": random.random(rows), "x": random.random(rows)})
    if chance is not None:
        frame = frame.with_columns(p=pl.Series(chance))
    return read_log(Table(frame), Roles("t", "y", **roles))


def kinds(log: Log) -> list[str]:
    return [finding["kind"] for finding in log.findings]


def test_named_sizes_come_in_rising_order_with_those_that_the_log_lacks():
    log = read(NAMED, control="none", amounts={"C10": "10", "c7": 7, "c5": 5, "c20": 20})
    assert (log.arms.names, log.arms.amounts) == (("c5", "c10"), (5, 10))
    assert log.arm[:3].tolist() == [0, 2, 1]
    assert log.arms.named_amounts == {"c5": 5, "c7": 7, "c10": 10, "c20": 20}
    assert log.arms.largest_amount == 10
    assert kinds(log) == ["rare_amounts", "untried_amounts"]


@pytest.mark.parametrize("column", [[0, 10, 5], [0.0, 10.0, 5.0], ["0", "10", "5"]])
def test_numbers_are_sizes_with_no_flag(column):
    arms = read(column * 50).arms
    assert (arms.labels, arms.amounts) == (("0", "5", "10"), (5, 10))


@pytest.mark.parametrize(
    ("column", "roles"),
    [
        ([0, 1], {}),
        ([0, 1, 2], {"control": 0, "categorical": ["t"]}),
        ([0, 1, 2], {"control": 1}),
        ([-1, 0, 1], {"control": 0}),
    ],
)
def test_other_numbers_are_codes(column, roles):
    assert read(column * 50, **roles).arms.amounts is None


def test_a_rare_size_counts_as_the_nearest_and_takes_its_chance():
    log = read([0, 5, 10] * 100 + [9] * 3, [0.33] * 300 + [0.01] * 3, propensity="p")
    assert log.arms.names == ("5", "10")
    assert log.arms.other_amounts == {"9": 9}
    assert log.arm[-3:].tolist() == [2] * 3
    assert log.logged.received[-3:].tolist() == [0.33] * 3


@pytest.mark.parametrize("scale", [1e-6, 1, 1e7])
def test_a_continuous_amount_is_grouped_under_its_means(scale):
    random = np.random.default_rng(1)
    amounts = scale * random.lognormal(2, 0.5, 30_000) * (random.random(30_000) < 0.7)
    log = read(amounts)
    means = np.bincount(log.arm, amounts) / log.arms.sizes
    assert len(log.arms.names) == 8
    assert log.arms.amounts == pytest.approx(means[1:], rel=0.005)
    assert tuple(map(float, log.arms.names)) == log.arms.amounts
    assert log.arms.largest_amount == amounts.max()
    assert kinds(log) == ["grouped_amounts"]


@pytest.mark.parametrize(
    ("amounts", "message"),
    [
        ({"c5": 5}, '"c10", which --amounts does not name'),
        ({"c5": 5, "c10": "ten"}, 'got "c10=ten"'),
        ({"c5": 5, "c10": -1}, "a number above 0"),
        ({"c5": 5, "c10": "inf"}, "a number above 0"),
        ({"c5": 5, "c10": 5}, "gives 5 to both"),
        ({"c5": 5, "C5": 6, "c10": 10}, "twice"),
        ({"c5": 0, "c10": 10}, "no other arm is"),
        ({"none": 1, "c5": 5, "c10": 10}, "no other arm is"),
    ],
)
def test_bad_amounts_are_refused_by_name(amounts, message):
    with pytest.raises(IdumError, match=message):
        read(NAMED, control="none", amounts=amounts)
