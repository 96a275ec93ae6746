import json
import random

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from idum import IdumError
from idum_service.api.fast_path.arrow_bodies import read_arrow
from idum_service.api.media_types import ARROW
from tests.support.logs import as_requested, shop_users

USERS = shop_users(300).rename({"user_id": "id"})
RULE = {"offers": {"c5": {"cost": 5}, "c10": {"cost": 10}}, "budget": 203}


def stream(frame, **options):
    return frame.write_ipc_stream(None, **options).getvalue()


def post(client, path, body, accept="*/*", **query):
    body = stream(body) if isinstance(body, pl.DataFrame) else body
    headers = {"content-type": ARROW, "accept": accept}
    return client.post(path, content=body, headers=headers, params=query)


def table(answer):
    assert (answer.status_code, answer.headers["content-type"]) == (200, ARROW), answer.text
    rows = pl.DataFrame(pa.ipc.open_stream(answer.content).read_all())
    return json.loads(answer.headers["idum-summary"]), rows


def as_json(client, path, users=USERS, headers=None, **more):
    sent = {"users": as_requested(users.rename({"id": "user_id"})), **more}
    return client.post(path, json=sent, headers=headers)


@pytest.mark.parametrize(
    "change",
    [
        lambda users: users,
        lambda users: users.cast(pl.String).rename(str.upper),
        lambda users: users.with_columns(pl.col("channel").cast(pl.Categorical), extra=[1]),
    ],
)
def test_scores_are_those_of_json_and_of_python(client, model, change):
    summary, rows = table(post(client, "/uplift", change(USERS)))
    assert summary == {"model": model.version}
    assert_frame_equal(rows.drop("error", "detail"), model.score(USERS, id="id"))
    either_way = table(as_json(client, "/uplift", headers={"accept": ARROW}))[1]
    assert_frame_equal(rows, either_way)
    plain = post(client, "/uplift", change(USERS), accept="application/json")
    assert plain.json() == as_json(client, "/uplift").json()


def test_offers_are_those_of_json(client):
    renamed = USERS.rename({"id": "who"})
    summary, rows = table(post(client, "/assign", renamed, id="who", rule=json.dumps(RULE)))
    expected = as_json(client, "/assign", **RULE).json()
    assignments = pl.DataFrame(expected.pop("assignments"), rows.schema)
    assert (summary, summary["spend"]) == (expected, 200)
    assert_frame_equal(rows, assignments)


def test_ids_alone_are_looked_up(client):
    features = USERS.drop("id").row(0, named=True)
    client.put("/users/77", json={"features": features})
    ids = pl.DataFrame({"id": [76, 77, 78]})
    rows = table(post(client, "/uplift", ids))[1]
    assert rows["error"].to_list() == ["unknown_user", None, "unknown_user"]
    assert rows["baseline"].is_null().to_list() == [True, False, True]
    rows = table(post(client, "/assign", ids, rule='{"top_k": 0}'))[1]
    assert rows.select("id", "cost", "reason").row(2) == ("78", 0, "unknown_user")


def test_a_campaign_stores_the_features_and_repeats_its_answers(client):
    name = "été 夏"
    client.put(f"/campaigns/{name}", json=RULE | {"audience": 300, "outcome_window": 0})
    first = as_json(client, "/assign", USERS[:100], campaign=name).json()["assignments"]
    summary, rows = table(post(client, "/assign", USERS, rule=json.dumps({"campaign": name})))
    assert (summary["campaign"], summary["decided"]) == (name, 200)
    assert_frame_equal(rows[:100], pl.DataFrame(first, rows.schema).with_columns(new=False))
    assert rows["new"][100:].all(ignore_nulls=False)
    refused = client.get(f"/campaigns/{name}/decisions")
    assert (refused.status_code, "No outcomes" in refused.json()["detail"]) == (409, True)
    log = pl.read_csv(client.get(f"/campaigns/{name}/decisions?all=true").content)
    assert_frame_equal(
        log.select("basket", "channel"), USERS["basket", "channel"], check_dtypes=False
    )


def nothing_but_rows(rows):
    sink, nulls = pa.BufferOutputStream(), pa.table({"recency": pa.nulls(rows)})
    with pa.ipc.new_stream(sink, nulls.schema) as writer:
        writer.write_table(nulls)
    return sink.getvalue().to_pybytes()


LONG_TEXT = pl.Series(["x" * 2**20]).gather([0] * 300).cast(pl.Categorical)


@pytest.mark.parametrize(
    ("body", "query", "named"),
    [
        (USERS.drop("recency"), {}, "recency"),
        (USERS.with_columns(recency=float("inf")), {}, '"recency", row 1'),
        (USERS.with_columns(recency=pl.lit("soon")), {}, "soon"),
        (USERS.with_columns(recency=[1]), {}, "List"),
        (USERS.with_columns(id=None), {}, '"id", row 1'),
        (USERS.with_columns(channel=LONG_TEXT), {}, "bytes of text"),
        (USERS, {"id": "who"}, "who"),
        (USERS, {"budget": 5}, "budget"),
        (stream(USERS, compression="zstd"), {}, "uncompressed"),
        (nothing_but_rows(10**8), {}, "IDUM_MAX_USERS"),
        (stream(USERS)[:-999], {}, "Arrow"),
        (b'{"users": []}', {}, "Arrow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_stream_is_a_422_that_names_the_cause(client, body, query, named):
    answer = post(client, "/uplift", body, **query)
    assert (answer.status_code, named in answer.json()["detail"]) == (422, True), answer.text


def test_a_damaged_stream_is_read_or_refused_and_never_crashes(model):
    rng, encoder, refused = random.Random(0), model.scorer.encoder, 0
    whole = stream(USERS[:5].with_columns(pl.col("channel").cast(pl.Categorical)))
    for _ in range(1_500):
        body = bytearray(whole)
        for _ in range(3):
            body[rng.randrange(len(body))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        try:
            encoder.frame(read_arrow(body, None, encoder.names, 1_000).table)
        except IdumError:
            refused += 1
    assert 300 < refused < 1_500
