import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idum import IdumError
from idum_service.api.fast_path import json_bodies

# Text and nesting that look like the end of one user and the start of the next.
DECOYS = st.sampled_from([1, "},{", '"},{"id":"', [{}, {}, {}], [{"id": "x"}, {"id": "y"}]])
USERS = st.lists(
    st.fixed_dictionaries(
        {"id": st.sampled_from(["a", "},{"]), "features": st.fixed_dictionaries({"n": DECOYS})}
    ),
    max_size=30,
)


def read(body, piece_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_bodies, "PIECE_BYTES", piece_bytes)
        patch.setattr(json_bodies, "FEWEST_PIECES", 2)
        try:
            users, rule = json_bodies.read_assign(bytearray(body.encode()), 1_000)
        except IdumError as error:
            return str(error)
    return users.ids, [json.loads(bytes(features)) for features in users.objects], rule


@given(USERS, st.sampled_from([None, 1]), st.integers(1, 99), st.integers(0, 9_999))
def test_a_body_read_in_pieces_means_what_it_means_whole(users, indent, piece_bytes, damage):
    body = json.dumps({"top_k": 1, "users": users, "budget": None}, indent=indent)
    assert read(body, piece_bytes)[:2] == ([u["id"] for u in users], [u["features"] for u in users])
    damaged = body[:damage] + body[damage + 1 :]
    assert read(damaged, piece_bytes) == read(damaged, 10**9)


def test_a_plain_body_is_really_read_in_pieces(monkeypatch):
    monkeypatch.setattr(json_bodies, "PIECE_BYTES", 50)
    body = json.dumps({"users": [{"id": n, "features": {}} for n in range(40)]}).encode()
    request = json_bodies._in_pieces(json_bodies._uplift_decoder, bytearray(body))
    assert [user.id for user in request.users] == list(range(40))
