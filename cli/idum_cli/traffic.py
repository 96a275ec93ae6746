"""Send a local service ordinary users and then shifted ones, so that its dashboard moves."""

import time
from urllib.parse import urlsplit

import httpx

from idum.errors import IdumError, quoted
from idum.settings import settings
from idum_cli.output import say
from idum_service.api.loopback import is_loopback
from idum_training.simulation import simulate

USERS_IN_A_REQUEST = 50


def send_traffic(url: str, world: str, users: int, seconds: float, seed: int) -> None:
    """`users` of each kind, over `seconds` for each."""
    if not (url.startswith("http://") and is_loopback(urlsplit(url).hostname or "")):
        raise IdumError(
            "Simulated users go only to a service on this machine, "
            f"such as http://127.0.0.1:8000; got {quoted(url)}."
        )
    headers = {"authorization": f"Bearer {keys[0]}"} if (keys := settings().keys) else {}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as client:
        for shifted in (False, True):
            log = simulate(world, users, seed=seed, shifted=shifted, draw=1).log.drop(
                "user_id", "coupon", "bought"
            )
            for part in log.iter_slices(USERS_IN_A_REQUEST):
                _send(
                    client,
                    "POST",
                    "/uplift",
                    {"users": [{"features": row} for row in part.to_dicts()]},
                )
                time.sleep(seconds * len(part) / users)
            status = _send(client, "GET", "/drift").json()["status"]
            say(
                f"Sent {users:,} {'shifted' if shifted else 'ordinary'} users. "
                f"/drift says: {status}"
            )


def _send(client: httpx.Client, method: str, path: str, body: object = None) -> httpx.Response:
    try:
        response = client.request(method, path, json=body)
    except httpx.TransportError as error:
        raise IdumError(
            f"{client.base_url} does not answer ({error}). Start `idum serve` first."
        ) from None
    if not response.is_success:
        raise IdumError(
            f"The service refused: {response.text[:300]} Is its model of this world, "
            "and IDUM_API_KEYS set here too?"
        )
    return response
