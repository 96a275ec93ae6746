"""The exclusion list of all campaigns."""

from fastapi import APIRouter

from idum.tables.ids import id_text
from idum_service.api.routing import CurrentWorker, JsonRoute
from idum_service.api.schemas.campaigns import ExclusionsRequest, ListedResponse
from idum_service.campaigns.ledger import exclusions

router = APIRouter(prefix="/exclusions", tags=["Campaigns"], route_class=JsonRoute)


@router.post("")
def exclude_everywhere(body: ExclusionsRequest, worker: CurrentWorker) -> ListedResponse:
    """Add users who must get nothing from any campaign, present or future."""
    return _response(exclusions.exclude(worker.ledger, None, body.ids, body.allow_unmatched))


@router.delete("/{id:path}")
def readmit_everywhere(id: str, worker: CurrentWorker) -> ListedResponse:
    """Take a user off this list, but off no campaign's own. `unmatched` is 1 if not on it."""
    return _response(exclusions.readmit(worker.ledger, None, [id_text(id)], allow_unmatched=True))


def _response(listed: exclusions.Listed) -> ListedResponse:
    return ListedResponse(
        excluded=listed.excluded, unmatched=len(listed.unmatched), already_offered=listed.offered
    )
