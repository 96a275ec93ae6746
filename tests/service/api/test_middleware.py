import pytest

from tests.support.servers import service

EMPTY = {"users": []}
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def keyed(store, tmp_path_factory):
    settings = {
        "api_keys": "first, second",
        "metrics_key": "scraper",
        "max_body_bytes": 1_000,
        "max_users": 2,
    }
    with service(store, tmp_path_factory.mktemp("keyed"), **settings) as running:
        yield running


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("shop.example", 403),
        ("localhost.shop.example", 403),
        ("127.0.0.1.shop.example", 403),
    ],
)
def test_without_keys_only_a_local_host_name_is_answered(client, host, status):
    assert client.get("/model", headers={"host": host}).status_code == status


@pytest.mark.parametrize(
    "kind",
    ["text/plain", "application/x-www-form-urlencoded", "text/plain; application/json", None],
)
def test_what_a_web_page_can_send_unasked_is_refused(client, kind):
    headers = {"content-type": kind} if kind else {}
    assert client.post("/uplift", content='{"users": []}', headers=headers).status_code == 415


def test_no_preflight_is_granted(client):
    asked = {"origin": "http://shop.example", "access-control-request-method": "POST"}
    assert "access-control-allow-origin" not in client.options("/assign", headers=asked).headers


def test_errors_share_one_shape(client):
    for answer in (client.get("/nowhere"), client.get("/uplift"), client.get("/users/nobody")):
        assert answer.json().keys() == {"error", "detail"}


def test_another_address_needs_keys(idum, store):
    result = idum("serve", "--host", "0.0.0.0", "--store", store)
    assert result.code == 2
    assert "IDUM_API_KEYS" in result.err


@pytest.mark.parametrize(
    ("key", "manifest", "metrics"),
    [("first", 200, 200), ("second", 200, 200), ("scraper", 401, 200), ("firs", 401, 401)],
)
def test_each_key_opens_what_it_should(keyed, key, manifest, metrics):
    assert [
        keyed.get(path, headers=bearer(key)).status_code for path in ("/model", "/metrics")
    ] == [manifest, metrics]


def test_only_health_and_docs_need_no_key(keyed):
    assert {keyed.get(path).status_code for path in ("/healthz", "/readyz", "/docs")} == {200}
    assert {keyed.get("/users/a").status_code, keyed.post("/assign", json=EMPTY).status_code} == {
        401
    }


def test_limits_are_stated_in_the_refusal(keyed):
    headers = bearer("first") | JSON
    for body in (b" " * 1_001, iter([b" " * 600] * 2)):
        answer = keyed.post("/uplift", content=body, headers=headers)
        assert (answer.status_code, "1,000 bytes" in answer.text) == (413, True)
    answer = keyed.post("/uplift", json={"users": [{"id": i} for i in range(3)]}, headers=headers)
    assert (answer.status_code, "At most 2" in answer.text) == (422, True)
