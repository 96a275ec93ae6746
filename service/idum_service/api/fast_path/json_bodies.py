"""Read the JSON bodies of /uplift and /assign.

A user's features stay undecoded here, so that the encoder reads them as it reads stored ones.
"""

import re
import secrets
from collections.abc import Container
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

import msgspec

from idum.allocation import Rule
from idum.allocation.rule import CAMPAIGN_TERMS
from idum.errors import IdumError, quoted
from idum.tables.ids import user_id
from idum_service.api.bodies import MAX_OBJECT_BYTES, parse_body
from idum_service.api.schemas.fields import FEATURES_SCHEMA
from idum_service.api.schemas.scores import FromCampaign
from idum_service.scoring.users import Users, check_count

PIECE_BYTES = 2**18
FEWEST_PIECES = 16
"""A body of more pieces than this is decoded a piece at a time."""
OBJECTS_FOR_EACH_USER = 8
_NULL = msgspec.Raw(b"null")
_BETWEEN_OBJECTS = re.compile(rb"\}\s{0,99},(?=\s{0,99}\{)")
_FAILURES = (msgspec.MsgspecError, RecursionError, UnicodeError)


class User(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A user with no `features` is looked up by `id`."""

    id: str | int | float | None = None
    features: Annotated[
        msgspec.Raw,
        msgspec.Meta(extra_json_schema={**FEATURES_SCHEMA, "type": ["object", "null"]}),
    ] = msgspec.field(default_factory=msgspec.Raw)


class UpliftRequest(msgspec.Struct, forbid_unknown_fields=True):
    users: list[User]


_RULE_FIELDS = [*Rule.model_fields, *FromCampaign.model_fields, *CAMPAIGN_TERMS]
"""A campaign's terms are let through, so that the rule can say why it refuses them."""
_AssignRequest = msgspec.defstruct(
    "AssignRequest",
    [(name, msgspec.Raw, msgspec.Raw()) for name in _RULE_FIELDS],
    bases=(UpliftRequest,),
)
_uplift_decoder = msgspec.json.Decoder(UpliftRequest)
_assign_decoder = msgspec.json.Decoder(_AssignRequest)
_fields_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
_users_decoder = msgspec.json.Decoder(list[User])


def read_uplift(body: bytearray, max_users: int) -> Users:
    return _users(_decoded(_uplift_decoder, body, max_users).users, max_users)


def read_assign(body: bytearray, max_users: int) -> tuple[Users, Rule | FromCampaign]:
    request = _decoded(_assign_decoder, body, max_users)
    rule = {name: given for name in _RULE_FIELDS if len(given := getattr(request, name))}
    return _users(request.users, max_users), _parse_rule(msgspec.json.encode(rule), rule)


def read_rule(text: bytes) -> Rule | FromCampaign:
    """The rule that comes beside an Arrow body, in the query."""
    fields: Container[str] = ()
    with suppress(*_FAILURES):  # pydantic then says what is wrong with it.
        fields = _fields_decoder.decode(text)
    return _parse_rule(text, fields)


def _parse_rule(text: bytes, fields: Container[str]) -> Rule | FromCampaign:
    """`fields` are the names in `text`, which tell a campaign from a rule."""
    return parse_body(FromCampaign, text) if "campaign" in fields else parse_body(Rule, text)


def _users(users: list[User], max_users: int) -> Users:
    check_count(len(users), max_users)
    ids: list[str | None] = []
    objects: list[msgspec.Raw | None] = []
    for user in users:
        size = len(user.features)
        sent = size > 0 and user.features != _NULL
        if size > MAX_OBJECT_BYTES:
            raise IdumError(f"users[{len(ids)}].features: At most {MAX_OBJECT_BYTES:,} bytes.")
        if user.id is None and not sent:
            raise IdumError(f"users[{len(ids)}]: Give an id, features, or both.")
        try:
            ids.append(None if user.id is None else user_id(user.id))
        except IdumError as error:
            raise IdumError(f"users[{len(ids)}].id: {error}.") from None
        objects.append(user.features if sent else None)
    return Users(ids, objects)


def _decoded(decoder: msgspec.json.Decoder[Any], body: bytearray, max_users: int) -> Any:
    if len(body) > FEWEST_PIECES * PIECE_BYTES:
        # Decoded, an object is many times its size, so a flood of them is refused unread.
        pieces = range(0, len(body), PIECE_BYTES)
        objects = sum(body.count(b"{", start, start + PIECE_BYTES) for start in pieces)
        check_count(objects // OBJECTS_FOR_EACH_USER, max_users)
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
    index = [user.id for user in request.users].index(mark)
    middle = []
    for start, end in pairwise(cuts[1:]):
        body[start], body[end] = b"[]"  # For a moment, in index of the commas: nothing is copied.
        try:
            middle += _users_decoder.decode(memoryview(body)[start : end + 1])
        finally:
            body[start] = body[end] = ord(",")
    request.users[index : index + 1] = middle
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
