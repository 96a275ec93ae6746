"""Everything under /campaigns."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.responses import HTMLResponse, StreamingResponse

from idum.ids import user_id
from idum_service.campaigns import managing, outcomes, readout
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.export import Export
from idum_service.responses import Json
from idum_service.routes import answer, worker_of
from idum_service.schemas import ExclusionsRequest, Fields, MoveRequest, OutcomesRequest, parse

router = APIRouter(prefix="/campaigns", tags=["Campaigns"])
Object = dict[str, Any]


def _status(request: Request, campaign: Campaign) -> Object:
    return campaign.status(worker_of(request).ledger.clock())


@router.get("", response_model=list[Object])
def list_campaigns(request: Request) -> Json:
    """Every campaign's status."""
    return Json([_status(request, campaign) for campaign in worker_of(request).ledger.all()])


@router.put("/{name}", response_model=Object)
async def put_campaign(name: str, request: Request) -> Json:
    """Create a campaign, or change the terms that are given. Its spend is never reset."""
    worker = worker_of(request)
    return await answer(
        request,
        lambda body: _status(
            request, managing.put(worker.ledger, worker.store, name, parse(Fields, body).root)
        ),
    )


@router.get("/{name}", response_model=Object)
def get_campaign(name: str, request: Request) -> Json:
    """Its terms, what it has `spent`, and the offers `issued`."""
    return Json(_status(request, worker_of(request).ledger.settled(name)))


@router.post("/{name}/pause", response_model=Object)
def pause(name: str, request: Request) -> Json:
    """Turn new users away until it is resumed. They are not stored, and may come back."""
    return Json(_status(request, managing.set_paused(worker_of(request).ledger, name, True)))


@router.post("/{name}/resume", response_model=Object)
def resume(name: str, request: Request) -> Json:
    """Decide for new users again."""
    return Json(_status(request, managing.set_paused(worker_of(request).ledger, name, False)))


@router.post("/{name}/move", response_model=Object)
async def move(name: str, request: Request) -> Json:
    """Decide from now on with another `model`, or with the current one."""
    worker = worker_of(request)

    def work(body: bytes) -> Object:
        asked = parse(MoveRequest, body or b"{}")
        return _status(
            request, managing.move(worker.ledger, worker.store, name, asked.model, asked.force)
        )

    return await answer(request, work)


@router.post("/{name}/exclusions", response_model=Object)
async def exclude(name: str, request: Request) -> Json:
    """Add users who must get nothing from this campaign."""
    ledger = worker_of(request).ledger
    return await answer(
        request,
        lambda body: _status(
            request, managing.set_excluded(ledger, name, parse(ExclusionsRequest, body).ids)
        ),
    )


@router.delete("/{name}/exclusions/{id:path}", response_model=Object)
def readmit(name: str, id: str, request: Request) -> Json:
    """Take a user off the exclusion list."""
    return Json(
        _status(
            request,
            managing.set_excluded(worker_of(request).ledger, name, [user_id(id)], False),
        )
    )


@router.post("/{name}/outcomes", response_model=dict[str, int])
async def post_outcomes(name: str, request: Request) -> Json:
    """Record each user's total outcome, whether or not they got an offer.

    A later value replaces it.
    """

    def work(body: bytes) -> dict[str, int]:
        sent = parse(OutcomesRequest, body).outcomes
        return outcomes.record(
            worker_of(request).ledger, name, [o["id"] for o in sent], [o["outcome"] for o in sent]
        )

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
    return HTMLResponse(readout.page(result)) if wants_page else Json(result)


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
