"""The cost column as people save it."""

import numpy as np
import polars as pl
import pytest

from idum.errors import IdumError
from idum.tables.export_columns import DECIDED
from idum_training.costs.evidence import known_weights, refuse_too_few_discounts
from tests.support.logs import experiment, log_of

FRAME = experiment(600).with_columns(c=pl.col("t") * pl.col("y") * (pl.col("b") > 0) * 5.0)
COST, OFFERED = pl.col("c"), pl.col("t") == 1


def read(cost, frame=FRAME):
    return log_of(frame.with_columns(c=cost), cost="c")


@pytest.mark.parametrize(
    "cost",
    [
        -COST,
        pl.when(COST > 0).then(COST),
        pl.when(pl.col("y") == 1, OFFERED).then(COST),
        pl.format("$({})", COST),
    ],
    ids=["minus", "blank for none", "blank without an order", "accounts"],
)
def test_other_ways_to_write_it_give_the_same_costs(cost):
    assert np.array_equal(read(cost).cost, FRAME["c"])


def test_buyers_whose_cost_is_known_stand_for_those_whose_cost_is_not():
    twice = pl.concat([FRAME, FRAME])
    log = read(pl.when((pl.col("y") == 0) | (pl.int_range(1_200) < 600)).then(COST), twice)
    assert "taken as unknown" in log.findings[-1]["message"]
    weights = known_weights(log)
    assert weights.sum() == pytest.approx(twice["t"].sum())
    assert weights @ np.nan_to_num(log.cost) == pytest.approx(twice["c"].sum())


def test_in_an_export_a_blank_is_unknown_so_buyers_alone_teach_nothing():
    export = FRAME.with_columns(pl.lit("2026-01-05").alias(DECIDED))
    assert not known_weights(read(pl.when(pl.col("y") == 1).then(COST), export)).any()


def test_other_promotions_in_control_are_remarked_on():
    assert "other promotions" in read(COST + pl.col("y")).findings[-1]["message"]


@pytest.mark.parametrize(
    ("cost", "said"),
    [
        (pl.when(COST > 0).then(pl.lit("yes")).otherwise(pl.lit("no")), "only yes or no"),
        (pl.when(COST > 0).then(pl.lit("2026-01-05")), "holds dates"),
        (pl.when(pl.col("a") > 1.5).then(-COST).otherwise(COST), "the other sign"),
        (COST * 0, "under 10 discounts"),
    ],
)
def test_a_column_that_holds_no_discounts_is_refused(cost, said):
    with pytest.raises(IdumError, match=said):
        refuse_too_few_discounts("c", [read(cost)])
