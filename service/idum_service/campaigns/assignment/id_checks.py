"""Check users' ids against all that they are joined to, before any of them is decided."""

from collections.abc import Sequence

from idum_service.campaigns.ledger import exclusions
from idum_service.campaigns.ledger.decisions import Known
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.database import joins
from idum_service.features.store import absent, some_stored


def undecided(seen: Known, users: Keyed) -> Keyed:
    return {key: id for key, id in users.items() if key not in seen.answers}


def check_exclusions(seen: Known, near: exclusions.NearMisses, users: Keyed) -> None:
    """The checks that are cheap enough for a live call."""
    exclusions.check_near_misses(seen.campaign, near, users)
    if not users.keys() <= seen.answers.keys():
        exclusions.check_forms(seen.campaign, users.values())


def check_mailing(ledger: Ledger, seen: Known, users: Keyed, looked_up: Sequence[str] = ()) -> None:
    """`looked_up` are the ids whose features are to come from the feature store."""
    if not (newcomers := undecided(seen, users)):
        return
    check_exclusions(seen, exclusions.near_misses(ledger, seen.campaign, newcomers), users)
    with ledger.database.reading() as connection:
        # Under another spelling, a user who has been decided would get a second offer.
        decided = ledger.some_decided(connection, seen.campaign)
        joins.check_near_misses(users.values(), newcomers.values(), decided, "the campaign")
        if unknown := sorted(absent(connection, looked_up)):
            joins.check_join(looked_up, unknown, some_stored(connection), "the feature store")
