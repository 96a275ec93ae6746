"""One spelling for each id; spend as reserved and paid; the offer that each user was meant for."""

import hashlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"
PAGE_ROWS = 50_000

# The rules for ids as they stand at this revision. They are copied, not imported, so that this
# migration does the same to a database whichever release runs it.
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_EMAIL = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0*")
_THOUSANDS = re.compile(r"[0-9]{1,3}([, ][0-9]{3})+")


def canonical(id: str) -> str:
    id = id.strip()
    if whole := _WHOLE_NUMBER.fullmatch(id):
        return whole[1]
    return id.lower() if _UUID.fullmatch(id) or _EMAIL.fullmatch(id) else id


def loosely(id: str) -> str:
    id = canonical(canonical(id).strip("'\"={}\ufeff\u200b")).casefold()
    if _UUID.fullmatch(id) or _THOUSANDS.fullmatch(id):
        id = re.sub("[-, ]", "", id)
    return id.lstrip("0") or id


def upgrade() -> None:
    op.add_column("decisions", sa.Column("intended", sa.Text))
    op.add_column("decisions", sa.Column("baseline", sa.Double))
    op.add_column(
        "decisions",
        sa.Column("reconsidered", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.add_column("exclusions", sa.Column("alike", sa.LargeBinary))
    _run("UPDATE exclusions SET alike = key")
    op.create_index("exclusions_alike", "exclusions", ["alike"])
    op.create_table("erased", sa.Column("key", sa.LargeBinary, primary_key=True))

    secret = bytes.fromhex(_run("SELECT secret FROM installation").scalar_one())

    def key_of(id: str) -> bytes:
        return hashlib.blake2b(id.encode(), key=secret, digest_size=16).digest()

    featured = _respelt("SELECT id FROM user_features")
    respelt = featured | _respelt("SELECT user_id FROM decisions WHERE user_id IS NOT NULL")
    _rename_features(featured)
    new_keys = {key_of(id): key_of(canonical(id)) for id in respelt}
    decided_twice = _rekey_decisions(new_keys)
    _rekey_exclusions(respelt, key_of)
    for campaign in _run("SELECT id, terms, budget, state FROM campaigns").all():
        terms = json.loads(campaign.terms)
        _note_intended(campaign.id, terms["holdout"])
        _recount(campaign, terms, campaign.id in decided_twice)


def _run(statement: str, values: Any = None) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)


def _for_each(statement: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        _run(statement, rows)


def _respelt(query: str) -> set[str]:
    return {id for id in _run(query).scalars() if canonical(id) != id}


def _rename_features(ids: set[str]) -> None:
    """Of one user's spellings, the last that was written holds their features."""
    rows = [{"old": id, "new": canonical(id)} for id in sorted(ids)]
    _for_each(
        "INSERT INTO user_features SELECT :new, features, updated FROM user_features "
        "WHERE id = :old ON CONFLICT (id) DO UPDATE SET features = excluded.features, "
        "updated = excluded.updated WHERE excluded.updated > user_features.updated",
        rows,
    )
    _for_each("DELETE FROM user_features WHERE id = :old", rows)


def _rekey_decisions(new_keys: dict[bytes, bytes]) -> set[int]:
    """Returns the campaigns that had decided for one user under several spellings.

    All of those decisions stay, since each may have cost money. The first with an offer takes the
    user's key, and the others that key with one more byte.
    """
    if not new_keys:
        return set()
    wanted = {*new_keys, *new_keys.values()}
    users = defaultdict(list)
    for row in _run("SELECT serial, key, campaign FROM decisions ORDER BY offer IS NULL, serial"):
        if row.key in wanted:
            users[row.campaign, new_keys.get(row.key, row.key)].append(row.serial)
    rows = [
        {"serial": serial, "key": key + bytes([index] if index else [])}
        for (_, key), serials in users.items()
        for index, serial in reversed(list(enumerate(serials)))  # The user's key is vacated first.
    ]
    _for_each("UPDATE decisions SET key = :key WHERE serial = :serial", rows)
    return {campaign for (campaign, _), serials in users.items() if len(serials) > 1}


def _rekey_exclusions(ids: set[str], key_of: Callable[[str], bytes]) -> None:
    excluded = set(_run("SELECT key FROM exclusions").scalars())
    rows = [
        {"old": key_of(id), "new": key_of(canonical(id)), "alike": key_of(loosely(id))}
        for id in ids
        if key_of(id) in excluded
    ]
    _for_each(
        "INSERT INTO exclusions (key, campaign, alike) SELECT :new, campaign, :alike "
        "FROM exclusions WHERE key = :old ON CONFLICT DO NOTHING",
        rows,
    )
    _for_each("DELETE FROM exclusions WHERE key = :old", rows)


def _note_intended(campaign: int, holdout: float) -> None:
    """Outside the hold-out, the intended arm is the one with the best chance."""

    @lru_cache(maxsize=1_024)
    def intended(text: str) -> str | None:
        chances: dict[str, float] = json.loads(text)
        best = max(chances, key=chances.__getitem__)
        return best if chances[best] > 1 - holdout - sum(chances.values()) + 1e-9 else None

    page = "SELECT serial, chances FROM decisions WHERE campaign + 0 = :campaign "
    page += f"AND serial > :after ORDER BY serial LIMIT {PAGE_ROWS}"
    after = 0
    while rows := _run(page, {"campaign": campaign, "after": after}).all():
        _for_each(
            "UPDATE decisions SET intended = :offer WHERE serial = :serial",
            [{"serial": r.serial, "offer": offer} for r in rows if (offer := intended(r.chances))],
        )
        after = rows[-1].serial


def _recount(campaign: sa.Row[Any], terms: dict[str, Any], decided_twice: bool) -> None:
    """Conversions that the budget could not cover are charged, and open windows hold their money.

    What was released when its window closed stays released.
    """
    state = json.loads(campaign.state)
    closed = min(state["released_until"], time.time() - terms["outcome_window"])
    values = {"id": campaign.id, "closed": closed}

    def total(figure: str, where: str = "1 = 1", **more: str) -> int:
        query = f"SELECT coalesce({figure}, 0) FROM decisions WHERE campaign = :id AND {where}"
        return int(_run(query, values | more).scalar_one())

    _run(
        "UPDATE decisions SET charged = cost WHERE campaign = :id AND charged < cost "
        "AND (outcome <> 0 OR decided > :closed)",
        values,
    )
    spent = total("sum(charged)")
    excluded = _run("SELECT count(*) FROM exclusions WHERE campaign = :id", values).scalar_one()
    state |= {
        "reserved": sum(
            total("sum(charged)", "offer = :offer AND coalesce(outcome, 0) = 0", offer=name)
            for name, offer in terms["offers"].items()
            if offer["charged"] == "on_conversion"
        ),
        "unfunded": max(0, spent - campaign.budget),
        "released_until": closed,
        "turned_away": total("count(*)", "reason IN ('price', 'budget')"),
        "excluded": excluded,
        "old_keys": bool(decided_twice or excluded or total("count(*)", "user_id IS NULL")),
    }
    _run(
        "UPDATE campaigns SET spent = :spent, state = :state WHERE id = :id",
        {"id": campaign.id, "spent": spent - state["unfunded"], "state": json.dumps(state)},
    )
