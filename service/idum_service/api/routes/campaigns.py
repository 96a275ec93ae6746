"""Everything under /campaigns."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from starlette.responses import HTMLResponse, StreamingResponse

from idum.errors import NotFound
from idum.tables.ids import id_text
from idum_service.api.responses import Json
from idum_service.api.routes import answer, worker_of
from idum_service.api.schemas import ExclusionsRequest, Fields, MoveRequest, OutcomesRequest, parse
from idum_service.campaigns import lifecycle, locations
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger import exclusions, outcomes
from idum_service.campaigns.reporting import readout, readout_views
from idum_service.campaigns.reporting.export import Export
from idum_service.campaigns.reporting.status import CampaignStatus

router = APIRouter(prefix="/campaigns", tags=["Campaigns"])
Object = dict[str, Any]
Star = Literal["*"] | None
log = logging.getLogger(__name__)


def _status(request: Request, campaign: Campaign) -> Object:
    return CampaignStatus.of(campaign, worker_of(request).ledger.clock()).model_dump()


@router.get("", response_model=list[Object])
def list_campaigns(request: Request) -> Json:
    """Every campaign's status."""
    return Json([_status(request, campaign) for campaign in worker_of(request).ledger.all()])


@router.put("/{name}", response_model=Object)
async def put_campaign(
    name: str,
    request: Request,
    if_none_match: Annotated[Star, Header(description="Only create: 412 if it exists.")] = None,
    if_match: Annotated[Star, Header(description="Only change: 412 if it does not exist.")] = None,
    force: Annotated[
        bool, Query(description="Give reservations already made a shorter `outcome_window` too.")
    ] = False,
) -> Json:
    """Create a campaign, or change the terms that are given. Its spend is never reset.

    The answer says which was done, in `created` and `changed`.
    """
    worker = worker_of(request)
    ledger, store = worker.ledger, worker.store

    def work(body: bytes) -> Object:
        given = parse(Fields, body).root
        try:
            if if_match:
                saved = lifecycle.update(ledger, store, name, given, force)
            else:
                locations.check_folder(worker.settings, name)
                save = lifecycle.create if if_none_match else partial(lifecycle.put, force=force)
                saved = save(ledger, store, name, given)
        except (NotFound, lifecycle.NameTaken) as error:
            raise HTTPException(412, str(error)) from None
        if saved.created:
            locations.note_started(worker.settings, saved.campaign)
        if budget := saved.changed.get("budget"):
            log.warning("The budget of %r went from %s to %s.", name, budget["from"], budget["to"])
        done = {"created": saved.created, "changed": saved.changed}
        return _status(request, saved.campaign) | done

    return await answer(request, work)


@router.get("/{name}", response_model=Object)
def get_campaign(name: str, request: Request) -> Json:
    """Its terms, what it has `paid`, `reserved` and `overspent`, and the offers `issued`."""
    return Json(_status(request, worker_of(request).ledger.settled(name)))


@router.post("/{name}/pause", response_model=Object)
def pause(name: str, request: Request) -> Json:
    """Turn new users away until it is resumed. They are not stored, and may come back."""
    return Json(_status(request, lifecycle.set_paused(worker_of(request).ledger, name, True)))


@router.post("/{name}/resume", response_model=Object)
def resume(name: str, request: Request) -> Json:
    """Decide for new users again."""
    return Json(_status(request, lifecycle.set_paused(worker_of(request).ledger, name, False)))


@router.post("/{name}/move", response_model=Object)
async def move(name: str, request: Request) -> Json:
    """Decide from now on with another `model`, or with the current one."""
    worker = worker_of(request)

    def work(body: bytes) -> Object:
        asked = parse(MoveRequest, body or b"{}")
        return _status(
            request, lifecycle.move(worker.ledger, worker.store, name, asked.model, asked.force)
        )

    return await answer(request, work)


@router.post("/{name}/exclusions", response_model=Object)
async def exclude(name: str, request: Request) -> Json:
    """Add users who must get nothing from this campaign, even if they were given an offer."""

    def work(body: bytes) -> Object:
        asked, ledger = parse(ExclusionsRequest, body), worker_of(request).ledger
        return _listed(request, exclusions.exclude(ledger, name, asked.ids, asked.allow_unmatched))

    return await answer(request, work)


@router.delete("/{name}/exclusions/{id:path}", response_model=Object)
def readmit(name: str, id: str, request: Request) -> Json:
    """Take a user off the exclusion list. `unmatched` is 1 if they were not on it."""
    ledger = worker_of(request).ledger
    return Json(_listed(request, exclusions.readmit(ledger, name, [id_text(id)], True)))


def _listed(request: Request, listed: exclusions.Listed) -> Object:
    counts = {"unmatched": len(listed.unmatched), "already_offered": listed.offered}
    return _status(request, listed.campaign) | counts


@router.post("/{name}/outcomes", response_model=Object)
async def post_outcomes(name: str, request: Request) -> Json:
    """Record each user's total outcome, whether or not they got an offer.

    A later value replaces it.
    """

    def work(body: bytes) -> Object:
        sent, ledger = parse(OutcomesRequest, body), worker_of(request).ledger
        counts = outcomes.record(
            ledger,
            name,
            [each["id"] for each in sent.outcomes],
            [each["outcome"] for each in sent.outcomes],
            complete=sent.complete,
            allow_unmatched=sent.allow_unmatched,
        )
        return {**counts, **ledger.settled(name).spend(ledger.clock()).model_dump()}

    return await answer(request, work)


@router.get(
    "/{name}/readout", response_model=Object, responses={200: {"content": {"text/html": {}}}}
)
def get_readout(
    name: str, request: Request, format: Literal["json", "html"] | None = None
) -> Response:
    """What the campaign earned, against its hold-out. A browser gets a page."""
    result = readout.readout(worker_of(request).ledger, name)
    wants_page = format == "html" if format else "text/html" in request.headers.get("accept", "")
    return HTMLResponse(readout_views.page(result)) if wants_page else Json(result.model_dump())


@router.get(
    "/{name}/decisions", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def get_decisions(
    name: str,
    request: Request,
    everything: Annotated[
        bool, Query(alias="all", description="Also open windows and deleted users.")
    ] = False,
) -> Response:
    """The decisions whose outcome window has closed, as a CSV log that `idum train` takes."""
    worker = worker_of(request)
    export = Export.of(worker.ledger, worker.store, name, everything)

    def text() -> Iterator[str]:
        for number, batch in enumerate(export.batches()):
            yield batch.write_csv(include_header=not number)

    return StreamingResponse(text(), media_type="text/csv")
