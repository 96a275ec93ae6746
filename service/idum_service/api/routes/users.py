"""PUT, GET and DELETE /users/{id}."""

from datetime import UTC, datetime

from fastapi import APIRouter, HTTPException

from idum.errors import quoted
from idum.tables.ids import id_text, user_id
from idum_service.api.routing import CurrentWorker, JsonRoute
from idum_service.api.schemas.users import UserRequest, UserResponse, UserWritten

router = APIRouter(tags=["Users' features"], route_class=JsonRoute)
PATH = "/users/{id:path}"  # An id may hold a slash.


@router.put(PATH)
def put_user(id: str, body: UserRequest, worker: CurrentWorker) -> UserWritten:
    """Replace a user's features. They are kept as sent, so that any model can read them."""
    features = body.features_json()
    worker.features.put({user_id(id): features})
    return UserWritten(id=id)


@router.get(PATH)
def get_user(id: str, worker: CurrentWorker) -> UserResponse:
    """A user's stored features, when they were written, and whether they are too old to score."""
    user = worker.features.get([user_id(id)]).get(id)
    if user is None:
        raise _unknown(id)
    return UserResponse(
        id=id,
        features=user.features,
        updated=datetime.fromtimestamp(user.updated, UTC),
        stale=worker.features.is_stale(user),
    )


@router.delete(PATH, status_code=204)
def delete_user(id: str, worker: CurrentWorker) -> None:
    """Erase a user's features and id: from the store, the cache and every campaign's decisions."""
    if not worker.features.delete(id_text(id)):
        raise _unknown(id)


def _unknown(id: str) -> HTTPException:
    return HTTPException(404, f"There is no user {quoted(id)}.")
