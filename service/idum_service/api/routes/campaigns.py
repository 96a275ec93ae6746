"""Everything under /campaigns."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from starlette.responses import HTMLResponse, StreamingResponse

from idum.errors import NotFound
from idum.tables.ids import id_text
from idum_service.api.routing import CurrentWorker, JsonRoute
from idum_service.api.schemas.campaigns import (
    ExclusionsRequest,
    ExclusionsResponse,
    MoveRequest,
    OutcomesRequest,
    OutcomesResponse,
    SavedCampaign,
    TermsRequest,
)
from idum_service.api.worker import Worker
from idum_service.campaigns import lifecycle, locations
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger import exclusions, orders, outcomes
from idum_service.campaigns.ledger.recording import Recorded
from idum_service.campaigns.reporting import readout_views, watch
from idum_service.campaigns.reporting.export import Export
from idum_service.campaigns.reporting.readout import Readout, readout
from idum_service.campaigns.reporting.status import CampaignStatus

router = APIRouter(prefix="/campaigns", tags=["Campaigns"], route_class=JsonRoute)
Star = Literal["*"] | None
TO_CURRENT_MODEL = MoveRequest()
log = logging.getLogger(__name__)


@router.get("")
def list_campaigns(worker: CurrentWorker) -> list[CampaignStatus]:
    """Every campaign's status."""
    return [_status(worker, campaign) for campaign in worker.ledger.all()]


@router.put("/{name}")
def put_campaign(
    name: str,
    body: TermsRequest,
    worker: CurrentWorker,
    if_none_match: Annotated[Star, Header(description="Only create: 412 if it exists.")] = None,
    if_match: Annotated[Star, Header(description="Only change: 412 if it does not exist.")] = None,
    force: Annotated[
        bool, Query(description="Give reservations already made a shorter `outcome_window` too.")
    ] = False,
) -> SavedCampaign:
    """Create a campaign, or change the terms that are given. Its spend is never reset.

    The response says which was done, in `created` and `changed`.
    """
    try:
        if if_match:
            saved = lifecycle.update(worker.ledger, worker.store, name, body.root, force)
        else:
            locations.check_folder(worker.settings, name)
            save = lifecycle.create if if_none_match else partial(lifecycle.put, force=force)
            saved = save(worker.ledger, worker.store, name, body.root)
    except (NotFound, lifecycle.NameTaken) as error:
        raise HTTPException(412, str(error)) from None
    if saved.created:
        locations.note_started(worker.settings, saved.campaign)
    if budget := saved.changed.get("budget"):
        log.warning("The budget of %r went from %s to %s.", name, budget["from"], budget["to"])
    status = _status(worker, saved.campaign)
    return SavedCampaign(**dict(status), created=saved.created, changed=saved.changed)


@router.get("/{name}")
def get_campaign(name: str, worker: CurrentWorker) -> CampaignStatus:
    """Its terms, what it has `paid`, `reserved` and `overspent`, and the offers `issued`."""
    return _status(worker, worker.ledger.settled(name))


@router.post("/{name}/pause")
def pause(name: str, worker: CurrentWorker) -> CampaignStatus:
    """Turn new users away until it is resumed. They are not stored, and may come back."""
    return _status(worker, lifecycle.set_paused(worker.ledger, name, True))


@router.post("/{name}/resume")
def resume(name: str, worker: CurrentWorker) -> CampaignStatus:
    """Decide for new users again."""
    return _status(worker, lifecycle.set_paused(worker.ledger, name, False))


@router.post("/{name}/move")
def move(name: str, worker: CurrentWorker, body: MoveRequest = TO_CURRENT_MODEL) -> CampaignStatus:
    """Decide from now on with another `model`, or with the current one."""
    campaign = lifecycle.move(worker.ledger, worker.store, name, body.model, body.force)
    return _status(worker, campaign)


@router.post("/{name}/exclusions")
def exclude(name: str, body: ExclusionsRequest, worker: CurrentWorker) -> ExclusionsResponse:
    """Add users who must get nothing from this campaign, even if they were given an offer."""
    listed = exclusions.exclude(worker.ledger, name, body.ids, body.allow_unmatched)
    return _exclusions_response(worker, name, listed)


@router.delete("/{name}/exclusions/{id:path}")
def readmit(name: str, id: str, worker: CurrentWorker) -> ExclusionsResponse:
    """Take a user off the exclusion list. `unmatched` is 1 if they were not on it."""
    listed = exclusions.readmit(worker.ledger, name, [id_text(id)], allow_unmatched=True)
    return _exclusions_response(worker, name, listed)


@router.post("/{name}/outcomes")
def post_outcomes(name: str, body: OutcomesRequest, worker: CurrentWorker) -> OutcomesResponse:
    """Record each user's total outcome, whether or not they got an offer. A later one replaces it.

    Items with a `time` are orders instead, and add up inside each user's window.
    """
    counts: Recorded
    if cells := body.orders():
        counts = orders.record(
            worker.ledger,
            name,
            cells,
            zone=body.timezone,
            complete=body.complete,
            allow_unmatched=body.allow_unmatched,
        )
    else:
        counts = outcomes.record(
            worker.ledger,
            name,
            [each["id"] for each in body.outcomes],
            [each["outcome"] for each in body.outcomes],
            [each.get("cost") for each in body.outcomes],
            complete=body.complete,
            allow_unmatched=body.allow_unmatched,
        )
    watch.look_if_quick(worker.ledger, name, counts["recorded"])
    spend = worker.ledger.settled(name).spend(worker.ledger.clock())
    return OutcomesResponse(**counts, **dict(spend))


@router.get(
    "/{name}/readout", response_model=Readout, responses={200: {"content": {"text/html": {}}}}
)
def get_readout(
    name: str,
    request: Request,
    worker: CurrentWorker,
    format: Literal["json", "html"] | None = None,
) -> Readout | HTMLResponse:
    """What the campaign earned, against its hold-out. A browser gets a page."""
    result = readout(worker.ledger, name)
    wants_page = format == "html" if format else "text/html" in request.headers.get("accept", "")
    return HTMLResponse(readout_views.page(result)) if wants_page else result


@router.get(
    "/{name}/decisions", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def get_decisions(
    name: str,
    worker: CurrentWorker,
    everything: Annotated[
        bool, Query(alias="all", description="Also open windows and deleted users.")
    ] = False,
) -> Response:
    """The decisions whose outcome window has closed, as a CSV log that `idum train` takes."""
    export = Export.of(worker.ledger, worker.store, name, everything)

    def text() -> Iterator[str]:
        for number, batch in enumerate(export.batches()):
            yield batch.write_csv(include_header=not number)

    return StreamingResponse(text(), media_type="text/csv")


def _status(worker: Worker, campaign: Campaign) -> CampaignStatus:
    return CampaignStatus.of(campaign, worker.ledger.clock())


def _exclusions_response(
    worker: Worker, name: str, listed: exclusions.Listed
) -> ExclusionsResponse:
    return ExclusionsResponse(
        **dict(_status(worker, worker.ledger.settled(name))),
        unmatched=len(listed.unmatched),
        already_offered=listed.offered,
    )
