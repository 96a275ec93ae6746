"""What checkout calls: /campaigns/{name}/redemptions."""

from fastapi import APIRouter
from pydantic import Field

from idum.allocation.money import Money
from idum.tables.ids import id_text
from idum_service.api.bodies import RequestBody
from idum_service.api.routing import CurrentWorker, JsonRoute
from idum_service.api.schemas.fields import UserId
from idum_service.campaigns.ledger import redemptions
from idum_service.campaigns.ledger.redemptions import Cancellation, Redemption

router = APIRouter(prefix="/campaigns/{name}/redemptions", tags=["Checkout"], route_class=JsonRoute)


class RedemptionRequest(RequestBody):
    """A user at checkout."""

    id: UserId
    order: UserId = Field(description="The order's id. Sending it again changes nothing.")
    basket: Money = Field(description="The order's value before the discount.")


@router.post("")
def redeem(name: str, body: RedemptionRequest, worker: CurrentWorker) -> Redemption:
    """The discount that the user's offer takes off this order, or the reason why there is none."""
    return redemptions.redeem(worker.ledger, name, body.id, body.order, body.basket)


@router.delete("/{order:path}")
def cancel(name: str, order: str, worker: CurrentWorker) -> Cancellation:
    """The order was cancelled or returned. Its discount goes back, and its coupon is unused."""
    return redemptions.cancel(worker.ledger, name, id_text(order))
