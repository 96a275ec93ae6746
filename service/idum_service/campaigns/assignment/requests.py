"""POST /assign for a campaign. Requests that wait together share one scoring and one commit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from idum.allocation.money import as_money
from idum.allocation.offer_values import OfferValues
from idum.errors import IdumError
from idum.tables.ids import check_distinct
from idum_service.campaigns.assignment import id_checks
from idum_service.campaigns.assignment.batches import Candidates, Decided, Repriced, decide, look
from idum_service.campaigns.campaign import ExactMoney
from idum_service.campaigns.ledger import exclusions
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.pipeline import Answer
from idum_service.campaigns.reporting.notes import notes
from idum_service.database import joins
from idum_service.features.store import FeatureStore
from idum_service.scoring.batches import LoadedModel
from idum_service.scoring.encoding import Encoded, encode_each
from idum_service.scoring.users import Users

MAILING_USERS = 100
"""A request for more users than this is a mailing, and says nothing of the pace of arrivals."""


class Assignment(TypedDict):
    """One user's answer."""

    id: str
    offer: str | None
    cost: ExactMoney
    reason: str
    uplift: NotRequired[float]
    detail: NotRequired[str]


class CampaignAnswer(TypedDict):
    """`decided`, `spend`, `expected_uplift` and `new` are of the decisions this request caused."""

    model: str
    campaign: str
    dry_run: bool
    decided: int
    spend: ExactMoney
    expected_uplift: float
    remaining: ExactMoney
    new: list[str]
    assignments: list[Assignment]
    notes: NotRequired[list[str]]


Result = CampaignAnswer | IdumError


class CampaignRequest:
    def __init__(
        self,
        users: Users,
        campaign: str,
        dry_run: bool = False,
        reconsider: bool = False,
        allow_unmatched: bool = False,
    ) -> None:
        if None in users.ids:
            raise IdumError(f"users[{users.ids.index(None)}]: A campaign needs each user's id.")
        self.users = users
        self.campaign = campaign
        self.dry_run = dry_run
        self.reconsider = reconsider
        self.allow_unmatched = allow_unmatched
        self.ids = [id for id in users.ids if id]
        self.is_mailing = len(self.ids) > MAILING_USERS
        check_distinct(self.ids)


def assign(
    requests: Sequence[CampaignRequest],
    ledger: Ledger,
    store: FeatureStore,
    models: Callable[[str], LoadedModel],
) -> list[Result]:
    """All are for one campaign, and alike in `dry_run` and `reconsider`. A bad one fails alone."""
    with suppress(Repriced):
        return _assign(requests, ledger, store, models)
    return _assign(requests, ledger, store, models)


def _assign(
    requests: Sequence[CampaignRequest],
    ledger: Ledger,
    store: FeatureStore,
    models: Callable[[str], LoadedModel],
) -> list[Result]:
    first, keyed = requests[0], [ledger.database.keyed(request.ids) for request in requests]
    everyone = {key: id for users in keyed for key, id in users.items()}
    seen = look(ledger, first.campaign, everyone, reconsider=first.reconsider)
    mistakes = _mistakes(ledger, seen, requests, keyed, everyone)
    skips = [{i for i, key in enumerate(users) if not seen.needs_score(key)} for users in keyed]
    serving = models(seen.campaign.model)
    encoder = serving.scorer.encoder
    encoded = encode_each([request.users for request in requests], encoder, store, skips)
    for place, mistake in mistakes.items():
        encoded[place] = mistake
    to_decide: dict[bytes, tuple[str, str]] = {}
    matrices = []
    for request, keys, done in zip(requests, map(list, keyed), encoded, strict=True):
        if isinstance(done, Encoded):
            new = [keys[i] not in to_decide for i in done.indices]  # A retry may share the batch.
            matrices.append(done.matrix if all(new) else done.matrix[new])
            for i, record in zip(done.indices, done.records(encoder), strict=True):
                to_decide.setdefault(keys[i], (request.ids[i], record))

    ids, records = zip(*to_decide.values(), strict=True) if to_decide else ((), ())
    terms = seen.campaign.terms
    matrix = np.concatenate(matrices or [encoder.matrix([])])
    scores = serving.score([matrix], counted=not first.dry_run)
    candidates = Candidates(
        list(to_decide),
        ids,
        records,
        OfferValues.of(serving.scorer.manifest, scores, terms.offers, terms.value),
        serving.feed.signs(matrix, scores.ood),
        looked_up=[id for request in requests for id in request.users.to_look_up],
    )
    live = not any(request.is_mailing for request in requests)
    decided = decide(ledger, seen, candidates, dry_run=first.dry_run, live=live)
    if decided.new and not first.dry_run:
        id_checks.accept_forms(ledger, seen)
    now = ledger.clock()
    return [
        done if isinstance(done, IdumError) else _answer(request, users, done, decided, now)
        for request, users, done in zip(requests, keyed, encoded, strict=True)
    ]


def _mistakes(
    ledger: Ledger,
    seen: Decided,
    requests: Sequence[CampaignRequest],
    keyed: Sequence[Keyed],
    everyone: Keyed,
) -> dict[int, joins.Unmatched]:
    """By place: the requests whose ids miss what they are joined to, as if by mistake."""
    campaign, near, mistakes = seen.campaign, {}, {}
    if campaign.state.excluded >= joins.FEWEST_IDS and not requests[0].is_mailing:
        undecided = {key: id for key, id in everyone.items() if key not in seen.answers}
        near = exclusions.near_misses(ledger, campaign, undecided)
    for place, (request, users) in enumerate(zip(requests, keyed, strict=True)):
        try:
            if request.is_mailing and not request.allow_unmatched:
                id_checks.check_mailing(ledger, seen, users, request.users.to_look_up)
            elif campaign.state.excluded and not request.allow_unmatched:
                exclusions.check_near_misses(campaign, near, users)
                if users.keys() - seen.answers.keys():
                    exclusions.check_forms(campaign, request.ids)
        except joins.Unmatched as mistake:
            mistakes[place] = mistake
    return mistakes


def _answer(
    request: CampaignRequest, users: Keyed, encoded: Encoded, decided: Decided, now: float
) -> CampaignAnswer:
    """`spend` and `expected_uplift` are of the decisions that this request caused."""
    assignments, new = [], []
    spend, uplift = 0, 0.0
    for i, (key, id) in enumerate(users.items()):
        refusal = encoded.refusals.get(i)
        answer = decided.answers.get(key) or Answer(None, 0, None, encoded.refusals[i]["error"])
        row: Assignment = {
            "id": id,
            "offer": answer.offer,
            "cost": as_money(answer.cost),
            "reason": answer.reason,
        }
        if answer.uplift is not None:
            row["uplift"] = answer.uplift
        if refusal and "detail" in refusal and key not in decided.answers:
            row["detail"] = refusal["detail"]
        elif refusal and key in decided.waiting:
            row["detail"] = f"Not considered again: {refusal['error']}."
        assignments.append(row)
        if key in decided.new:
            decided.new.remove(key)
            new.append(id)
            spend += answer.cost
            uplift += answer.uplift or 0
    campaign = decided.campaign
    result: CampaignAnswer = {
        "model": campaign.model,
        "campaign": campaign.name,
        "dry_run": request.dry_run,
        "decided": len(new),
        "spend": as_money(spend),
        "expected_uplift": uplift,
        "remaining": as_money(campaign.left(now)),
        "new": new,
        "assignments": assignments,
    }
    if request.is_mailing or campaign.explores_only:
        result["notes"] = notes(campaign, now)
    return result
