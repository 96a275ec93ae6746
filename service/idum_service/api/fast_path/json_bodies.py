"""Read the JSON bodies of /uplift and /assign.

A user's features stay undecoded here, so that the encoder reads them as it reads stored ones.
"""

import re
import secrets
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

import msgspec

from idum.allocation import Rule
from idum.errors import IdumError, quoted
from idum.tables.ids import user_id
from idum_service.api.schemas import FEATURES, LARGEST_OBJECT, FromCampaign, parse_rule
from idum_service.scoring.users import Users, check_count

PIECE_BYTES, FEWEST_PIECES = 2**18, 16
OBJECTS_FOR_EACH_USER = 8
_NULL = msgspec.Raw(b"null")
_BETWEEN_OBJECTS = re.compile(rb"\}\s{0,99},(?=\s{0,99}\{)")
_FAILURES = (msgspec.MsgspecError, RecursionError, UnicodeError)


class User(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A user with no `features` is looked up by `id`."""

    id: str | int | float | None = None
    features: Annotated[
        msgspec.Raw,
        msgspec.Meta(description=FEATURES, extra_json_schema={"type": ["object", "null"]}),
    ] = msgspec.field(default_factory=lambda: _NULL)


class UpliftRequest(msgspec.Struct, forbid_unknown_fields=True):
    users: list[User]


_RULE_FIELDS = [*Rule.model_fields, *FromCampaign.model_fields]
_AssignRequest = msgspec.defstruct(
    "AssignRequest",
    [(name, msgspec.Raw, msgspec.Raw()) for name in _RULE_FIELDS],
    bases=(UpliftRequest,),
)
_uplift, _assign = msgspec.json.Decoder(UpliftRequest), msgspec.json.Decoder(_AssignRequest)
_list = msgspec.json.Decoder(list[User])


def read_uplift(body: bytearray, limit: int) -> Users:
    return _users(_decoded(_uplift, body, limit).users, limit)


def read_assign(body: bytearray, limit: int) -> tuple[Users, Rule | FromCampaign]:
    request = _decoded(_assign, body, limit)
    rule = {name: given for name in _RULE_FIELDS if len(given := getattr(request, name))}
    return _users(request.users, limit), parse_rule(msgspec.json.encode(rule))


def _users(users: list[User], limit: int) -> Users:
    check_count(len(users), limit)
    ids: list[str | None] = []
    objects = [None if user.features == _NULL else user.features for user in users]
    for user, sent in zip(users, objects, strict=True):
        if user.id is None and sent is None:
            raise IdumError(f"users[{len(ids)}]: Give an id, features, or both.")
        if sent is not None and len(sent) > LARGEST_OBJECT:
            raise IdumError(f"users[{len(ids)}].features: At most {LARGEST_OBJECT:,} bytes.")
        try:
            ids.append(None if user.id is None else user_id(user.id))
        except IdumError as error:
            raise IdumError(f"users[{len(ids)}].id: {error}.") from None
    return Users(ids, objects)


def _decoded(decoder: msgspec.json.Decoder[Any], body: bytearray, limit: int) -> Any:
    if len(body) > FEWEST_PIECES * PIECE_BYTES:
        # Decoded, an object is many times its size, so a flood of them is refused unread.
        pieces = range(0, len(body), PIECE_BYTES)
        objects = sum(body.count(b"{", start, start + PIECE_BYTES) for start in pieces)
        check_count(objects // OBJECTS_FOR_EACH_USER, limit)
        with suppress(ValueError, *_FAILURES):
            return _in_pieces(decoder, body)
    try:
        return decoder.decode(body)
    except _FAILURES as error:
        raise IdumError(_explained(str(error), body)) from None


def _in_pieces(decoder: msgspec.json.Decoder[Any], body: bytearray) -> Any:
    """msgspec holds the interpreter while it decodes, so one long call would stop other requests.

    The body is cut where one user seems to end and another to begin. A wrong guess cannot pass:
    the mark that stands in for the middle must turn up as a user, and each piece must be a list.
    """
    cuts = [0]
    while found := _BETWEEN_OBJECTS.search(body, cuts[-1] + PIECE_BYTES):
        cuts.append(found.end() - 1)
    if len(cuts) < 3:
        raise ValueError("There is nothing to cut out.")
    mark = secrets.token_hex()
    request = decoder.decode(body[: cuts[1]] + f',{{"id":"{mark}"}}'.encode() + body[cuts[-1] :])
    place = [user.id for user in request.users].index(mark)
    middle = []
    for start, end in pairwise(cuts[1:]):
        body[start], body[end] = b"[]"  # For a moment, in place of the commas: nothing is copied.
        try:
            middle += _list.decode(memoryview(body)[start : end + 1])
        finally:
            body[start] = body[end] = ord(",")
    request.users[place : place + 1] = middle
    return request


def _explained(message: str, body: bytearray) -> str:
    """As `users[3].id: what is wrong`. Broken JSON has no path, so its surroundings are shown."""
    problem, at, path = message.rpartition(" - at `$")
    if at:
        return f"{path.strip('.`')}: {problem[:200]}."
    if byte := re.fullmatch(r"JSON is malformed: .*\(byte (\d+)\)", message):
        near = body[max(0, int(byte[1]) - 45) : int(byte[1]) + 10].decode(errors="replace")
        return f"{message}, near {quoted(near)}."
    return f"The JSON body cannot be used: {message[:200]}."
