"""PUT, GET and DELETE /users/{id}."""

from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Request

from idum.errors import quoted
from idum.tables.ids import id_text, user_id
from idum_service.api.responses import Json
from idum_service.api.routes import answer, worker_of
from idum_service.api.schemas import StoredUser, UserRequest, as_stored, parse

router = APIRouter(tags=["Users' features"])
PATH = "/users/{id:path}"  # An id may hold a slash.


@router.put(PATH, response_model=dict[str, str])
async def put_user(id: str, request: Request) -> Json:
    """Replace a user's features. They are kept as sent, so that any model can read them."""

    def work(body: bytes) -> Any:
        features = as_stored(parse(UserRequest, body).features)
        worker_of(request).features.put({user_id(id): features})
        return {"id": id}

    return await answer(request, work)


@router.get(PATH, response_model=StoredUser)
def get_user(id: str, request: Request) -> Json:
    """A user's stored features, when they were written, and whether they are too old to score."""
    store = worker_of(request).features
    user = store.get([user_id(id)]).get(id)
    if user is None:
        raise _unknown(id)
    updated = datetime.fromtimestamp(user.updated, UTC)
    return Json(
        {"id": id, "features": user.features, "updated": updated, "stale": store.is_stale(user)}
    )


@router.delete(PATH, status_code=204)
def delete_user(id: str, request: Request) -> None:
    """Erase a user's features and id: from the store, the cache and every campaign's decisions."""
    if not worker_of(request).features.delete(id_text(id)):
        raise _unknown(id)


def _unknown(id: str) -> HTTPException:
    return HTTPException(404, f"There is no user {quoted(id)}.")
