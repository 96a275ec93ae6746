"""How the offers were given out is understood, or the log is refused."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from benchmarks.quality import designs
from idum import IdumError
from idum_training import evaluate, train
from tests.support.logs import LINEAR, QUICK, QUICK_FLAGS, experiment, fitted, prepare

ROWS = 6_000
a, b, c, t = map(pl.col, "abct")


def null_log(offered, rows=ROWS, seed=0, **columns):
    """The offer does nothing, and `b` raises the outcome."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.normal(size=(rows, 3)), ["a", "b", "c"]).with_columns(
        luck=rng.random(rows), lot=rng.random(rows)
    )
    frame = frame.with_columns(**columns).with_columns(
        t=offered.cast(int), y=(pl.col("luck") < 1 / (1 + (1.5 - b).exp())).cast(int)
    )
    return frame.drop("luck", "lot")


def effect(prepared, arm="1"):
    return prepared.design.differences[arm][1]


def holds(interval, value):
    return interval["low"] <= value <= interval["high"]


def reach(interval):
    return (interval["high"] - interval["low"]) / 2


def said(prepared):
    return " ".join(finding["message"] for finding in prepared.findings)


RULES = {
    "threshold": ("b", null_log(b > 0.5)),
    "two thresholds": ("b", null_log((b > 0) & (a < 0.5))),
    "score": ("b", null_log(a + 2 * b - c > 0.5)),
    "whole numbers": ("b", null_log(b > 0.5).with_columns(b=(4 * b).ceil())),
    "product": ("b", null_log(a * b > 0.2)),
    "flag": ("vip", null_log(b > 0.5, vip=b > 0.5).drop("b")),
    "consent": ("email_optin", null_log(b > 0.5, email_optin=b > 0.5).drop("b")),
    "blank": ("loyalty", null_log(b > 0.5, loyalty=pl.when(b > 0.5).then(b.ceil())).drop("b")),
    "category": ("tier", null_log(b > 0, tier=b.ceil().clip(-1, 2).cast(str) + "x").drop("b")),
}


@pytest.mark.parametrize("way", [None, "ignore", "keep"])
@pytest.mark.parametrize("rule", RULES)
def test_a_log_that_a_rule_chose_is_refused_whatever_is_done_with_its_column(rule, way):
    name, frame = RULES[rule]
    with pytest.raises(
        IdumError, match=f'^A rule chose.*"{name}".*cannot show the effect'
    ) as error:
        prepare(frame, **({way: [name]} if way else {}))
    assert "--" not in str(error.value)


def test_a_rule_with_a_hold_out_is_judged_among_those_who_met_it():
    frame = null_log((b > 0.5) & (pl.col("lot") < 0.9), 12_000)
    prepared = prepare(frame, randomised=False)
    assert holds(effect(prepared), 0)
    assert prepared.design.dr_scores.possible.mean() == pytest.approx(0.31, abs=0.02)
    with pytest.raises(IdumError, match=r'"b", which settled.*as a feature'):
        prepare(frame, ignore=["b"])


@pytest.mark.parametrize("roles", [{"id": "number"}, {}], ids=["named", "left out"])
def test_offers_to_a_range_of_ids_are_refused_unless_they_were_drawn_by_lot(roles):
    frame = null_log(pl.col("number") < 2_500, number=pl.int_range(pl.len()))
    with pytest.raises(IdumError, match='whole ranges of "number"'):
        prepare(frame, **roles)
    assert prepare(frame, **roles, randomised=True).design.kind == "randomised"


def test_an_arm_whose_outcomes_were_filled_with_zeros_is_refused():
    with pytest.raises(IdumError, match=r'is 0 in all [\d,]+ rows of "0"'):
        prepare(experiment().with_columns(y=t * pl.col("y")))


def test_a_campaigns_export_shows_its_effect_where_the_offers_went(tmp_path):
    """A policy picks a seventh of the users, of whom a tenth are held out. It explores little."""
    rng = np.random.default_rng(3)
    frame = experiment(10_000, seed=3).with_columns(p=pl.when(a > 1).then(0.9).otherwise(0.003))
    frame = frame.with_columns(t=(pl.Series(rng.random(10_000)) < pl.col("p")).cast(int))
    frame = frame.with_columns(y=pl.Series(rng.random(10_000)) < 0.2 + 0.25 * t * (a > 0.5))
    model = train(frame, treatment="t", outcome="y", propensity="p", store=tmp_path)
    figures = model.manifest.validation["arms"]["1"]
    assert holds(figures["average_effect"], 0)
    assert holds(figures["overlap_effect"]["observed"], 0.22)
    assert reach(figures["overlap_effect"]["observed"]) < 0.1
    offers = model.assign(frame, offers={"1": 5}, budget=5_000, value=80).assignments["offer"]
    assert frame.filter(offers.is_not_null(), a > 0.5).height > 800


def test_a_left_out_column_that_predicts_the_offer_is_named():
    prepared = prepare(null_log(pl.col("lot") < 1 / (1 + (-b).exp())), ignore=["b", "c"])
    assert prepared.design.left_out_predictors == ["b"]
    assert 'Left out, yet predicting who got an offer: "b"' in said(prepared)


@pytest.mark.parametrize(
    "note",
    [
        {"value": 5 * t},
        {"coupon_sent": t},
        {"code": pl.when(t == 1).then(pl.lit("SPRING"))},
        {"redeemed": t * pl.col("y")},
    ],
    ids=lambda note: next(iter(note)),
)
def test_a_note_of_the_offer_can_be_ignored_as_advised(note):
    frame = experiment(4_000).with_columns(**note)
    with pytest.raises(IdumError, match=f"--ignore {next(iter(note))}"):
        prepare(frame)
    assert holds(effect(prepare(frame, ignore=list(note))), 0.15)


def with_sessions(rows=12_000):
    """Randomised, with an effect of 0.087. `sessions` is counted afterwards."""
    rng = np.random.default_rng(1)
    frame = pl.DataFrame({"a": rng.normal(size=rows), "t": rng.integers(2, size=rows)})
    y = rng.random(rows) < 0.2 + 0.087 * frame["t"].to_numpy()
    return frame.with_columns(y=y, sessions=rng.poisson(2 + 2 * frame["t"].to_numpy() + 3 * y))


def test_opposite_signs_stop_the_run_until_the_user_says_which_is_right():
    frame = with_sessions()
    with pytest.raises(IdumError, match=r'is \d+.* it is -\d+.*"sessions".*--randomised.*--targ'):
        prepare(frame)
    with pytest.raises(IdumError, match=r"beyond what a lottery would allow.*--ignore sessions"):
        prepare(frame, randomised=True)
    assert holds(effect(prepare(frame, randomised=True, ignore=["sessions"])), 0.087)
    assert holds(effect(prepare(frame, ignore=["sessions"])), 0.087)
    targeted = said(prepare(frame, randomised=False))
    assert re.search(r'"sessions" predicts who.* \d+.* plain, -\d+.* adjusted', targeted)


def test_logged_chances_refuse_a_column_that_the_offer_changed():
    with pytest.raises(IdumError, match="beyond what the logged chances would allow"):
        prepare(with_sessions().with_columns(p=0.5), propensity="p")


@pytest.mark.parametrize("roles", [{"environment": "week"}, {}], ids=["environment", "feature"])
def test_an_arm_of_one_week_is_judged_in_that_week_alone(roles):
    frame = designs.draw("period", 0).log.rename({"offer": "t", "bought": "y"})
    both = effect(prepare(frame, control="none", **roles), "new")
    alone = effect(prepare(frame.filter(week=2), control="none"), "new")
    assert reach(both) == pytest.approx(reach(alone), rel=0.15)
    assert both["estimate"] == pytest.approx(alone["estimate"], abs=0.01)
    with pytest.raises(IdumError, match="--environment week"):
        prepare(frame, control="none", ignore=["week"])


def test_an_offer_with_no_control_in_its_own_week_is_refused():
    frame = null_log(pl.col("week") > 3, week=pl.int_range(pl.len()) % 6 + 1)
    with pytest.raises(IdumError, match=r'^A rule chose.*"week"'):
        prepare(frame, environment="week")


def by_store(stores, spell=lambda store: store, weeks=1):
    rng = np.random.default_rng(stores)
    store = rng.integers(stores, size=ROWS)
    week = rng.integers(weeks, size=ROWS)
    offered = np.array([rng.permutation(stores) % 2 for _ in range(weeks)])[week, store]
    y = rng.random(ROWS) < expit(rng.normal(-1, 1, stores)[store])
    frame = pl.DataFrame({"a": rng.normal(size=ROWS), "store": store, "t": offered, "y": y})
    return frame.with_columns(store=spell(pl.col("store")), week=week)


@pytest.mark.parametrize(
    ("frame", "roles"),
    [
        (by_store(30), {}),
        (by_store(30), {"ignore": ["store"]}),
        (by_store(30), {"keep": ["store"]}),
        (by_store(30), {"randomised": True}),
        (by_store(30, lambda store: "s" + store.cast(str)), {}),
        (by_store(200, lambda store: "s" + store.cast(str)), {}),
        (by_store(2_000, lambda store: "h" + store.cast(str)), {}),
        (by_store(30).with_columns(p=0.5), {"propensity": "p"}),
        (by_store(30, weeks=6), {"environment": "week"}),
    ],
    ids=["plain", "ignored", "kept", "declared", "named", "many", "households", "logged", "weekly"],
)
def test_offers_drawn_by_store_get_the_advice_to_cluster(frame, roles):
    with pytest.raises(IdumError, match="--cluster store,"):
        prepare(frame, **roles)


def test_clustered_intervals_are_as_wide_as_the_stores_own_means_allow():
    frame = by_store(30)
    stores = frame.group_by("store", "t").agg(pl.col("y").mean())
    error = np.sqrt(stores.group_by("t").agg(pl.col("y").var() / pl.len())["y"].sum())
    prepared = prepare(frame, cluster="store")
    assert prepared.design.kind == "by_cluster"
    assert reach(effect(prepared)) == pytest.approx(2.05 * error, rel=0.2)
    with pytest.raises(IdumError, match="only 3 of"):
        prepare(frame.with_columns(t=pl.col("store") < 3), cluster="store")


def test_a_flag_whose_users_hardly_buy_is_a_feature():
    frame = experiment(4_000).sort("y", descending=True)
    flag = np.zeros(len(frame), bool)
    flag[:3] = flag[-484:] = True
    assert "dormant" in [f.name for f in prepare(frame.with_columns(dormant=flag)).log.features]


def test_intervals_hold_the_truth_in_every_design():
    cases = [designs.draw(design, seed, 3_000) for design in designs.DESIGNS for seed in range(7)]
    covered = [
        holds(adjusted, case.effect)
        for case in cases
        for _, adjusted in case.prepared().design.differences.values()
    ]
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("design", ["eligible", "period", "clustered"])
def test_an_effect_that_is_the_same_for_all_is_not_called_a_target(design):
    assert designs.judge(design, 1, 4_000)["verdict"] != "target"


@pytest.mark.parametrize(
    ("column", "read"),
    [
        (pl.Series("region", ["north", "south"]), True),
        (pl.Series("region", [1, 2]), True),
        (pl.Series("week", [1, 2]), False),
        (pl.Series("sendWeek", ["a", "b"]), False),
        (pl.Series("when", ["2024-01-01", "2024-01-08"]), False),
        (pl.Series("when", ["2024-W01", "2024-W02"]), False),
        (pl.Series("when", ["March", "April"]), False),
    ],
)
def test_an_environment_is_a_feature_unless_it_is_a_period(column, read):
    frame = experiment(400).with_columns(column.gather(np.arange(400) % 2))
    assert prepare(frame, environment=column.name).log.reads_environment == read


def test_naming_a_region_as_the_environment_keeps_its_effect(tmp_path):
    rng = np.random.default_rng(0)
    frame = experiment(8_000).with_columns(region=rng.choice(["n", "s", "e", "w"], 8_000))
    gain = 0.5 * (a > 0) * pl.col("region").is_in(["n", "s"])
    frame = frame.with_columns(y=pl.Series(rng.random(8_000)) < 0.2 + t * gain)
    model = train(frame, treatment="t", outcome="y", environment="region", store=tmp_path)
    truth = frame.select(gain).to_series().to_numpy()
    assert np.corrcoef(model.score(frame)["uplift_1"], truth)[0, 1] > 0.9
    assert model.score(frame.drop("region"))["uplift_1"].is_finite().all()


def test_no_result_depends_on_the_order_of_the_rows():
    frame = experiment(1_500).with_columns(user=pl.int_range(pl.len()) % 700)
    alternating = frame.sort(pl.int_range(pl.len()).over("t"), "t")
    first, second = (fitted(each, id="user") for each in (frame, alternating))
    assert first.assessment.summary() == second.assessment.summary()


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    """The offer cuts churn for most, and raises it where `a` is above 1."""
    rng = np.random.default_rng(0)
    change = pl.when(a > 1).then(0.2).otherwise(-0.2)
    frame = experiment(10_000).with_columns(y=pl.Series(rng.random(10_000)) < 0.4 + t * change)
    options = {"treatment": "t", "outcome": "y", "model": "tarnet", "settings": QUICK}
    store = tmp_path_factory.mktemp("churn")
    return frame, train(frame[:6_000], **options, lower_is_better=True, store=store)


def test_where_lower_is_better_uplift_is_the_fall(churn):
    frame, model = churn
    scores = model.score(frame)
    assert scores["baseline"].mean() == pytest.approx(0.4, abs=0.03)
    assert scores["uplift_1"].mean() == pytest.approx(0.137, abs=0.03)
    offered = model.assign(frame, top_k=500).assignments["offer"].is_not_null()
    assert (offered.sum(), frame.filter(offered, a > 1).height) == (500, 0)
    assert holds(evaluate(frame[6_000:], model)["arms"]["1"]["average_effect"], 0.137)


def test_without_the_flag_the_verdict_says_that_the_offer_lowers_the_outcome(churn, idum):
    churn[0].write_csv("log.csv")
    out = idum("train", "log.csv", "--treatment=t", "--outcome=y", *QUICK_FLAGS).out
    assert 'The offer lowers "y" on average.' in out
    assert "--lower-is-better" in out


def test_rows_that_the_model_learnt_from_are_noticed(churn):
    frame, model = churn
    for copy in (frame[:5_999], frame[:6_000].reverse(), frame[1_000:2_000]):
        with pytest.raises(IdumError, match="learnt from this log"):
            evaluate(copy, model)
    grown = evaluate(frame, model)
    later = evaluate(frame[6_000:], model)
    assert "learnt from 6,000 of these rows" in grown["findings"][0]["message"]
    assert grown["arms"] == later["arms"]


def test_plain_features_that_repeat_are_not_taken_for_copies(tmp_path):
    def plain(seed):
        return experiment(3_000, seed).with_columns(a.round(), b.round())

    model = train(plain(0), treatment="t", outcome="y", **LINEAR, store=tmp_path)
    assert evaluate(plain(1), model)["rows"] == 3_000
    with pytest.raises(IdumError, match="learnt from this log"):
        evaluate(plain(0)[:-1], model)


def test_the_same_users_in_a_later_week_are_not_taken_for_copies(churn):
    frame, model = churn
    again = frame[:6_000].with_columns(pl.col("y").shuffle(0))
    assert evaluate(again, model)["rows"] == 6_000
