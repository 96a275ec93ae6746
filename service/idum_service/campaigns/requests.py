"""POST /assign for a campaign. Requests that wait together share one scoring and one commit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from idum import values
from idum.allocation.money import as_money
from idum.allocation.worth import Worth
from idum.errors import IdumError
from idum_service.campaigns.choosing import Answer
from idum_service.campaigns.deciding import Candidates, Decided, Repriced, decide, look
from idum_service.campaigns.ledger import Ledger
from idum_service.schemas import CampaignRequest
from idum_service.scoring import Encoded, Serving, encode_each
from idum_service.users import FeatureStore

MAILING_USERS = 100
"""A request for more users than this is a mailing, and says nothing of the pace of arrivals."""
Result = dict[str, Any] | IdumError


def check_ids(request: CampaignRequest) -> None:
    ids = [user.get("id") for user in request.users]
    if None in ids:
        raise IdumError(f"users[{ids.index(None)}]: A campaign needs each user's id.")
    values.check_distinct([id for id in ids if id])


def assign(
    requests: Sequence[CampaignRequest],
    ledger: Ledger,
    store: FeatureStore,
    models: Callable[[str], Serving],
) -> list[Result]:
    """All are for one campaign, and all dry runs or none. A bad request fails alone."""
    with suppress(Repriced):
        return _assign(requests, ledger, store, models)
    return _assign(requests, ledger, store, models)


def _assign(
    requests: Sequence[CampaignRequest],
    ledger: Ledger,
    store: FeatureStore,
    models: Callable[[str], Serving],
) -> list[Result]:
    keys = [
        ledger.database.keys([user.get("id") or "" for user in request.users])
        for request in requests
    ]
    seen = look(ledger, requests[0].campaign, [key for some in keys for key in some])
    skips = [{i for i, key in enumerate(some) if key in seen.answers} for some in keys]
    serving = models(seen.campaign.model)
    encoded = encode_each([request.users for request in requests], serving, store, skips)
    waiting: dict[bytes, tuple[str, str, list[float]]] = {}
    for request, some, done in zip(requests, keys, encoded, strict=True):
        if isinstance(done, Encoded):
            for i, record, row in zip(done.places, done.records, done.rows, strict=True):
                id, features = (
                    request.users[i].get("id") or "",
                    msgspec.json.encode(record).decode(),
                )
                waiting.setdefault(some[i], (id, features, row))

    ids, records, rows = zip(*waiting.values(), strict=True) if waiting else ((), (), ())
    dry_run, terms = requests[0].dry_run, seen.campaign.terms
    scores = serving.score(rows)
    candidates = Candidates(
        list(waiting),
        ids,
        records,
        Worth.of(serving.scorer.manifest, scores, terms.offers, terms.value),
        scores.ood,
    )
    live = all(len(some) <= MAILING_USERS for some in keys)
    decided = decide(ledger, seen.campaign, candidates, dry_run=dry_run, live=live)
    decided.answers.update(seen.answers)
    return [
        done if isinstance(done, IdumError) else _answer(request, some, done, decided)
        for request, some, done in zip(requests, keys, encoded, strict=True)
    ]


def _answer(
    request: CampaignRequest, keys: Sequence[bytes], encoded: Encoded, decided: Decided
) -> dict[str, Any]:
    """`spend` and `expected_uplift` are of the decisions that this request caused."""
    assignments, spend, uplift, new = [], 0, 0.0, 0
    for i, (user, key) in enumerate(zip(request.users, keys, strict=True)):
        refusal = encoded.refusals.get(i, {})
        answer = decided.answers.get(key) or Answer(None, 0, None, refusal["error"])
        row: dict[str, Any] = {
            "id": user.get("id"),
            "offer": answer.offer,
            "cost": as_money(answer.cost),
            "reason": answer.reason,
        }
        if answer.uplift is not None:
            row["uplift"] = answer.uplift
        if "detail" in refusal and key not in decided.answers:
            row["detail"] = refusal["detail"]
        assignments.append(row)
        if key in decided.new:
            decided.new.remove(key)
            spend, uplift, new = spend + answer.cost, uplift + (answer.uplift or 0), new + 1
    campaign = decided.campaign
    return {
        "model": campaign.model,
        "campaign": campaign.name,
        "dry_run": request.dry_run,
        "decided": new,
        "spend": as_money(spend),
        "expected_uplift": uplift,
        "remaining": as_money(campaign.budget - campaign.spent),
        "assignments": assignments,
    }
