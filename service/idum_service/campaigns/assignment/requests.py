"""POST /assign for a campaign. Requests that wait together share one scoring and one commit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import NotRequired, TypedDict

import numpy as np

from idum.allocation.limits import Standing
from idum.allocation.money import as_money
from idum.errors import IdumError
from idum.tables.ids import check_distinct
from idum_service.campaigns.assignment import id_checks, screening
from idum_service.campaigns.assignment.fields import NoFeatures, request_fields
from idum_service.campaigns.assignment.run import Candidates, Run, StaleScores
from idum_service.campaigns.campaign import Campaign, ExactMoney
from idum_service.campaigns.decision import no_offer
from idum_service.campaigns.ledger import exclusions
from idum_service.campaigns.ledger.decisions import Known
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.campaigns.policy.appraisal import appraise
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

    model: str | None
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
    """Some users, and the campaign that is to decide for them."""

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
    with suppress(StaleScores):
        return _Batch(requests, ledger, store, models).assign()
    return _Batch(requests, ledger, store, models).assign()


class _Batch:
    """Requests that are decided together. The lists here have an entry for each request."""

    def __init__(
        self,
        requests: Sequence[CampaignRequest],
        ledger: Ledger,
        store: FeatureStore,
        models: Callable[[str], LoadedModel],
    ) -> None:
        self._requests = requests
        self._ledger = ledger
        self._store = store
        self._models = models
        self._users = [ledger.database.keyed(request.ids) for request in requests]
        self._everyone = {key: id for users in self._users for key, id in users.items()}
        self._encoded: list[Encoded | IdumError] = []
        self._checked: Campaign
        """The campaign as it was when the ids were checked."""

    def assign(self) -> list[Result]:
        first = self._requests[0]
        live = not any(request.is_mailing for request in self._requests)
        run = Run(self._ledger, first.campaign, first.dry_run, first.reconsider, live)
        decided = run.assign(self._everyone, self._score)
        if decided.new and not first.dry_run:
            exclusions.accept_forms(self._ledger, self._checked)
        now = self._ledger.clock()
        return [
            done if isinstance(done, IdumError) else _answer(request, users, done, decided, now)
            for request, users, done in zip(self._requests, self._users, self._encoded, strict=True)
        ]

    def _score(self, seen: Known) -> Candidates:
        """Encode each request, and score the users of those that are sound."""
        self._checked = seen.campaign
        mistakes = self._mistakes(seen)
        campaign = seen.campaign
        model = self._models(campaign.model) if campaign.model else None
        encoder = model.scorer.encoder if model else NoFeatures()
        sent = [request.users for request in self._requests]
        skips = [
            {i for i, key in enumerate(users) if not seen.needs_decision(key)}
            for users in self._users
        ]
        encoded = encode_each(sent, encoder, self._store, skips)
        self._encoded = [mistakes.get(i, done) for i, done in enumerate(encoded)]
        each_standing, met = screening.screen(campaign, self._encoded)

        ids: dict[bytes, str] = {}
        features: list[str] = []
        matrices = []
        standings = []
        for users, done, standing in zip(self._users, self._encoded, each_standing, strict=True):
            if isinstance(done, IdumError):
                continue
            keys = list(users)
            new = [keys[i] not in ids for i in done.indices]  # A retry may share the batch.
            ids.update((keys[i], users[keys[i]]) for i in compress(done.indices, new))
            features += compress(request_fields(done, encoder), new)
            matrices.append(done.matrix if all(new) else done.matrix[new])
            if standing:
                standings.append(standing if all(new) else standing[np.array(new, bool)])
        matrix = np.concatenate(matrices or [encoder.matrix([])])
        standing = Standing.joined(standings or [campaign.terms.unconditioned(len(ids))])
        if model:
            scores = model.score([matrix], counted=not self._requests[0].dry_run)
            options = appraise(campaign, model.scorer.manifest, scores, standing)
            signs = model.feed.signs(matrix, scores.ood)
        else:
            options, signs = appraise(campaign, None, None, standing), None
        return Candidates(
            keys=list(ids),
            ids=list(ids.values()),
            features=features,
            options=options,
            signs=signs,
            looked_up=[id for users in sent for id in users.to_look_up],
            fields_met=met,
        )

    def _mistakes(self, seen: Known) -> dict[int, joins.Unmatched]:
        """By index: the requests whose ids miss what they are joined to, as if by mistake."""
        excluded = seen.campaign.excluded
        near = {}
        if excluded >= joins.FEWEST_IDS and not self._requests[0].is_mailing:
            newcomers = id_checks.undecided(seen, self._everyone)
            near = exclusions.near_misses(self._ledger, seen.campaign, newcomers)
        mistakes = {}
        for index, (request, users) in enumerate(zip(self._requests, self._users, strict=True)):
            try:
                if request.is_mailing and not request.allow_unmatched:
                    id_checks.check_mailing(self._ledger, seen, users, request.users.to_look_up)
                elif excluded and not request.allow_unmatched:
                    id_checks.check_exclusions(seen, near, users)
            except joins.Unmatched as mistake:
                mistakes[index] = mistake
        return mistakes


def _answer(
    request: CampaignRequest, users: Keyed, encoded: Encoded, decided: Known, now: float
) -> CampaignAnswer:
    """A decision is new to the first request that has its user, and is then taken off `new`."""
    assignments = []
    new = []
    spend = 0
    uplift = 0.0
    for i, (key, id) in enumerate(users.items()):
        refusal = encoded.refusals.get(i)
        answer = decided.answers.get(key) or no_offer(encoded.refusals[i]["error"])
        row: Assignment = {
            "id": id,
            "offer": answer.offer,
            "cost": as_money(answer.cost),
            "reason": answer.reason,
        }
        if (predicted := answer.offer_uplift) is not None:
            row["uplift"] = predicted
        if refusal and "detail" in refusal and key not in decided.answers:
            row["detail"] = refusal["detail"]
        elif refusal and key in decided.waiting:
            row["detail"] = f"Not considered again: {refusal['error']}."
        assignments.append(row)
        if key in decided.new:
            decided.new.remove(key)
            new.append(id)
            spend += answer.cost
            uplift += predicted or 0
    campaign = decided.campaign
    result: CampaignAnswer = {
        "model": campaign.model or None,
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
