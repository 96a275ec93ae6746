import shutil
from datetime import UTC, datetime

import polars as pl
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from idum import IdumError
from idum.errors import Conflict, NotFound
from idum.settings import settings
from idum_service.campaigns import lifecycle
from idum_service.campaigns.assignment import files
from idum_service.campaigns.assignment.run import Run
from idum_service.campaigns.ledger import exclusions
from idum_service.campaigns.reporting.export import Export
from idum_service.database.tables import REVISION, campaigns, metadata
from idum_service.features.store import FeatureStore
from idum_service.users import load_features
from tests.support.logs import as_requested, shop_users

USERS = shop_users(1_000)


def test_asking_again_returns_the_same_and_costs_nothing(desk):
    desk.put()
    first = desk.ask(USERS[:600])
    lifecycle.set_paused(desk.ledger, "spring", True)
    again = desk.ask([{"id": id} for id in USERS["user_id"][:600]])
    assert (again["assignments"], again["spend"], again["decided"]) == (first["assignments"], 0, 0)
    assert (
        desk.status()["spent"] == first["spend"] == sum(row["cost"] for row in first["assignments"])
    )
    assert 1_100 < first["spend"] < 1_300


def test_those_turned_away_are_not_stored_and_may_come_back(desk):
    desk.put(
        starts=datetime.fromtimestamp(desk.now + 10, UTC),
        ends=datetime.fromtimestamp(desk.now + 100, UTC),
        holdout=1,
        explore=0,
    )
    user = USERS[:1]
    assert desk.reasons(user) == ["not_started"]
    desk.now += 10
    assert desk.reasons([{"id": "u0"}]) == ["unknown_user"]
    desk.exclude(["u0", "u0"])
    assert desk.reasons(user) == ["excluded"]
    exclusions.readmit(desk.ledger, "spring", ["u0"])
    lifecycle.set_paused(desk.ledger, "spring", True)
    assert (desk.reasons(user), desk.status()["decided"]) == (["paused"], 0)
    lifecycle.set_paused(desk.ledger, "spring", False)
    assert desk.reasons(user) == ["holdout"]
    desk.now += 90
    assert desk.reasons(USERS[:2]) == ["holdout", "ended"]


def test_a_refusal_on_price_or_budget_stands_on_a_plain_retry(light_desk):
    light_desk.put(budget=10, audience=100, holdout=0, explore=0)
    reasons = light_desk.reasons(USERS[:100]) + light_desk.reasons(USERS[100:200])
    assert {"price", "budget", "selected"} <= set(reasons)
    light_desk.put(budget=10_000, audience=100)
    assert light_desk.reasons(USERS[:200]) == reasons


def test_a_bad_request_and_a_dry_run_store_nothing(desk):
    desk.put()
    before = desk.status()
    with pytest.raises(IdumError, match=r"users\[50\]"):
        desk.ask([*as_requested(USERS[:50]), {"id": "x", "features": {}}])
    dry = desk.ask(USERS, dry_run=True)
    assert pl.concat(desk.mail(USERS, dry_run=True))["cost"].sum() == dry["spend"]
    assert desk.status() == before
    assert desk.ask(USERS.reverse())["assignments"] == dry["assignments"][::-1]


def test_a_repeated_put_keeps_spend_and_the_holdout(desk):
    desk.put(holdout=0.2)
    spent = desk.ask(USERS[:300])["spend"]
    assert (desk.put(budget=3_000).terms.holdout, desk.status()["spent"]) == (0.2, spent)
    for change in ({"holdout": 0.1}, {"budget": spent - 1}, {"offers": {"c5": {"cost": 1}}}):
        with pytest.raises(Conflict, match=next(iter(change))):
            desk.put(**{"budget": 3_000} | change)
    with pytest.raises(NotFound):
        desk.ledger.settled("autumn")


def test_a_campaign_keeps_its_model_until_it_is_moved(light_desk, model, other_model):
    desk = light_desk
    desk.put()
    first = desk.ask(USERS[:300])
    shutil.copytree(other_model.path, desk.store.root / other_model.version)
    desk.store.promote(other_model.version)
    assert desk.ask(USERS[300:310])["model"] == model.version
    lifecycle.move(desk.ledger, desk.store, "spring", None)
    moved = desk.ask(USERS.drop("region"))
    assert (moved["model"], moved["assignments"][:300]) == (
        other_model.version,
        first["assignments"],
    )
    assert desk.status()["spent"] > 1_900
    with pytest.raises(Conflict, match='needs "region"'):
        lifecycle.move(desk.ledger, desk.store, "spring", model.version)


def test_a_file_is_checked_whole_and_resumes(desk, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_USERS", 200)
    desk.put()
    with pytest.raises(IdumError, match="row 1,000"):
        list(desk.mail(USERS.with_columns(USERS["orders"].cast(pl.String).scatter(999, "many"))))
    assert desk.status()["decided"] == 0
    cut_short = next(desk.mail(USERS))
    assert desk.status()["decided"] == 200
    whole = pl.concat(desk.mail(USERS))
    assert whole[:200].equals(cut_short)
    assert 1_950 <= whole["cost"].sum() == desk.status()["spent"] <= 2_000


def test_a_sorted_file_spends_as_well_as_a_shuffled_one(light_desk, model, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_USERS", 500)
    users = shop_users(5_000).sort("recency")
    light_desk.put(audience=5_000, budget=5_000, holdout=0, explore=0)
    best = model.assign(users, offers={"c5": 5, "c10": 10}, budget=5_000).expected_uplift
    assert pl.concat(light_desk.mail(users))["uplift"].sum() > 0.995 * best


def test_a_broken_feed_pauses_the_campaign(light_desk):
    light_desk.put()
    light_desk.ask(USERS[:100])
    spent, cents = light_desk.status()["spent"], USERS[100:400].with_columns(pl.col("basket") * 100)
    assert set(light_desk.reasons(cents)) == {"paused"}
    assert (light_desk.status()["paused"], light_desk.status()["spent"]) == (
        "out_of_distribution",
        spent,
    )
    lifecycle.set_paused(light_desk.ledger, "spring", False)
    assert "selected" in light_desk.reasons(USERS[100:400])


def test_a_deleted_user_leaves_totals_and_gets_no_second_coupon(desk, database_url, tmp_path):
    user = shop_users(1).with_columns(user_id=pl.lit("private-id"), recency=90.0, basket=77.125)
    load_features(user, id="user_id", database_url=database_url)
    desk.put(holdout=0, explore=0, audience=1)
    (first,) = desk.ask([{"id": "private-id"}])["assignments"]
    assert desk.features.delete("private-id")
    (again,) = desk.ask(user)["assignments"]
    assert (again["offer"], desk.status()["spent"]) == (first["offer"], first["cost"]) != (None, 0)
    ledger = pl.concat(Export.of(desk.ledger, desk.store, "spring", everything=True).batches())
    assert ledger.select("user_id", "basket", "idum_cost").rows() == [(None, None, first["cost"])]
    for path in tmp_path.glob("idum.db*"):
        assert not any(trace in path.read_bytes() for trace in (b"private-id", b"77.125"))


def test_a_user_deleted_while_being_scored_does_not_come_back(desk, database_url, monkeypatch):
    load_features(shop_users(2), id="user_id", database_url=database_url)
    desk.put()
    commit = Run._commit

    def after_a_deletion(*arguments, **named):
        desk.features.delete("u0")
        return commit(*arguments, **named)

    monkeypatch.setattr(Run, "_commit", after_a_deletion)
    desk.ask([{"id": "u0"}, {"id": "u1"}])
    ledger = pl.concat(Export.of(desk.ledger, desk.store, "spring", everything=True).batches())
    assert ledger["user_id"].to_list() == [None, "u1"]
    assert ledger["basket"].is_null().to_list() == [True, False]


def test_the_table_itself_refuses_an_overspend(desk):
    desk.put()
    with (
        pytest.raises(IdumError, match="within_budget"),
        desk.ledger.database.writing() as connection,
    ):
        connection.execute(campaigns.update().values(spent=campaigns.c.budget + 1))


def test_migrations_keep_stored_users_and_end_at_the_declared_tables(database_url):
    engine = sa.create_engine(
        database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )
    config = Config()
    config.set_main_option("script_location", "idum_service.database:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.execute(sa.text("INSERT INTO user_features VALUES ('u', '[]', 1)"))
        connection.execute(sa.text("UPDATE user_features SET features = :f"), {"f": '{"n":1}'})
    store = FeatureStore(settings(database_url=database_url))
    assert bytes(store.get(["u"])["u"].features) == b'{"n":1}'
    store.close()
    with engine.connect() as connection:
        assert MigrationContext.configure(connection).get_current_revision() == REVISION
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
