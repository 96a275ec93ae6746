"""One exclusion list holds for all campaigns, and works as a campaign's own does."""

import json
from contextlib import closing

import polars as pl
import pytest
import sqlalchemy as sa

from idum_service.campaigns.ledger import exclusions
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.database.connection import Database
from idum_service.database.joins import Unmatched
from tests.support.logs import shop_users

USERS = shop_users(30).with_columns(user_id=pl.format("{}", pl.int_range(100, 130)), recency=80)
IDS = USERS["user_id"].to_list()


def test_it_holds_for_present_and_future_campaigns_on_every_replica(desk, database_url):
    with closing(Database(database_url)) as database:
        replica = Ledger(database)
        exclusions.exclude(replica, None, ["100.0"])
        desk.put(holdout=0, explore=0, audience=30)
        first = desk.ask(USERS[:3])
        assert [row["reason"] for row in first["assignments"]] == ["excluded", *["selected"] * 2]

        listed = exclusions.exclude(replica, None, IDS[:2])
        assert (listed.excluded, listed.offered, listed.unmatched) == (2, 1, ["100"])
        desk.exclude(IDS[1:3])
        assert desk.mailed(USERS[:3])["reason"].to_list() == ["excluded"] * 3
        status = desk.status()
        assert (status["excluded"], status["excluded_everywhere"]) == (4, 2)
        assert status["spent"] == first["spend"]

        assert exclusions.readmit(replica, None, IDS[:3]).unmatched == ["102"]
        assert desk.reasons(USERS[:3]) == ["selected", "excluded", "excluded"]


def test_its_ids_are_checked_against_the_users_who_come_and_those_who_came(light_desk):
    desk = light_desk
    addresses = [f"{id}@shop.example" for id in IDS]
    exclusions.exclude(desk.ledger, None, addresses)
    desk.put()
    with pytest.raises(Unmatched, match="`idum exclude --remove`"):
        desk.ask(USERS[:1])
    desk.ask(USERS[:1], allow_unmatched=True)
    desk.ask(USERS[1:15])

    padded = [f"00{id}" for id in IDS]
    with pytest.raises(Unmatched, match="nearly spell"):
        exclusions.exclude(desk.ledger, None, padded[:15])
    exclusions.exclude(desk.ledger, None, padded[15:])
    with pytest.raises(Unmatched, match="leading zeros"):
        desk.ask(USERS[15:16])


def test_empty_lists_cost_a_decision_no_query(light_desk):
    statements = []
    light_desk.put()
    with light_desk.ledger.database.reading() as connection:
        sa.event.listen(
            connection.engine, "before_cursor_execute", lambda *call: statements.append(call[2])
        )
    light_desk.ask(USERS[:1])
    assert not [text for text in statements if "FROM exclusions" in text]
    assert all("FROM campaigns" in text for text in statements if "installation" in text)


def test_the_command_makes_the_database_only_to_add(shell, idum):
    USERS[:2].write_csv("gone.csv")
    USERS.write_csv("users.csv")
    assert "no database" in idum("exclude", "gone.csv", "--id=user_id", "--remove").err
    done = idum("exclude", "gone.csv", "--id=user_id", "--json")
    assert json.loads(done.out) == {"excluded": 2, "unmatched": 2, "already_offered": 0}
    assert "is new" in done.err
    shell("create", "spring", "--offer=c5=5", "--budget=100", "--audience=30")
    sent = shell("assign", "spring", "users.csv", "--id=user_id", "--out=offers.csv", "--json")
    assert sent["reasons"]["excluded"] == 2
    assert "0 users are excluded" in idum("exclude", "gone.csv", "--id=user_id", "--remove").out
