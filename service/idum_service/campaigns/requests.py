"""POST /assign for a campaign. Requests that wait together share one scoring and one commit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from idum.allocation.money import as_money
from idum.allocation.worth import Worth
from idum.errors import IdumError
from idum.ids import check_distinct
from idum_service.calls import Users
from idum_service.campaigns.choosing import Answer
from idum_service.campaigns.deciding import Candidates, Decided, Repriced, decide, look
from idum_service.campaigns.ledger import Ledger
from idum_service.encoding import Encoded, encode_each
from idum_service.scoring import Serving
from idum_service.users import FeatureStore

MAILING_USERS = 100
"""A request for more users than this is a mailing, and says nothing of the pace of arrivals."""
Result = dict[str, Any] | IdumError


class CampaignRequest:
    def __init__(self, users: Users, campaign: str, dry_run: bool = False) -> None:
        if None in users.ids:
            raise IdumError(f"users[{users.ids.index(None)}]: A campaign needs each user's id.")
        self.users, self.campaign, self.dry_run = users, campaign, dry_run
        self.ids = [id for id in users.ids if id]
        check_distinct(self.ids)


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
    keys = [ledger.database.keys(request.ids) for request in requests]
    seen = look(ledger, requests[0].campaign, [key for some in keys for key in some])
    skips = [{i for i, key in enumerate(some) if key in seen.answers} for some in keys]
    serving = models(seen.campaign.model)
    encoder = serving.scorer.encoder
    encoded = encode_each([request.users for request in requests], encoder, store, skips)
    waiting: dict[bytes, tuple[str, str]] = {}
    matrices = []
    for request, some, done in zip(requests, keys, encoded, strict=True):
        if isinstance(done, Encoded):
            new = [some[i] not in waiting for i in done.places]  # A retry may share the batch.
            matrices.append(done.matrix if all(new) else done.matrix[new])
            for i, record in zip(done.places, done.records(encoder), strict=True):
                waiting.setdefault(some[i], (request.ids[i], record))

    ids, records = zip(*waiting.values(), strict=True) if waiting else ((), ())
    dry_run, terms = requests[0].dry_run, seen.campaign.terms
    scores = serving.score(matrices)
    candidates = Candidates(
        list(waiting),
        ids,
        records,
        Worth.of(serving.scorer.manifest, scores, terms.offers, terms.value),
        scores.ood,
        looked_up=[id for request in requests for id in request.users.to_look_up],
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
    for i, (id, key) in enumerate(zip(request.ids, keys, strict=True)):
        refusal = encoded.refusals.get(i, {})
        answer = decided.answers.get(key) or Answer(None, 0, None, refusal["error"])
        row: dict[str, Any] = {
            "id": id,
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
