import polars as pl
import pytest

from idum_service.campaigns import lifecycle
from tests.support.logs import shop_users

USERS = shop_users(900)


def send(desk, users, how):
    if how == "file":
        list(desk.mail(users))
    else:
        for part in users.iter_slices(20):
            desk.ask(part)


@pytest.mark.parametrize("how", ["file", "requests"])
def test_a_pause_follows_only_from_what_the_model_depends_on_and_names_it(light_desk, how):
    light_desk.put()
    harmless = USERS[:300].with_columns(pl.col("age") * 365, region=pl.lit("new"))
    send(light_desk, harmless, how)
    assert (light_desk.status()["status"], light_desk.status()["decided"]) == ("running", 300)

    send(light_desk, USERS[300:600].with_columns(pl.col("basket", "age") * 100), how)
    status = light_desk.status()
    assert (status["paused"], status["paused_because"]) == ("out_of_distribution", ["basket"])
    assert status["decided"] <= (300 if how == "file" else 500)
    assert '"basket"' in status["notes"][0]

    lifecycle.set_paused(light_desk.ledger, "spring", False)
    send(light_desk, USERS[600:], how)
    assert (light_desk.status()["status"], light_desk.status()["paused_because"]) == ("running", [])
