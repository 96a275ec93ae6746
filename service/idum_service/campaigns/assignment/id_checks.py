"""Check a mailing's ids against all that they are joined to, before any of them is decided."""

from collections.abc import Sequence

from idum_service.campaigns.assignment.batches import Decided
from idum_service.campaigns.ledger import exclusions
from idum_service.campaigns.ledger.storage import Keyed, Ledger
from idum_service.database import joins
from idum_service.features.store import absent, some_stored


def check_mailing(
    ledger: Ledger, seen: Decided, users: Keyed, looked_up: Sequence[str] = ()
) -> None:
    """`looked_up` are the ids whose features are to come from the feature store."""
    campaign, ids = seen.campaign, list(users.values())
    undecided = {key: id for key, id in users.items() if key not in seen.answers}
    if not undecided:
        return
    near = exclusions.near_misses(ledger, campaign, undecided)
    exclusions.check_near_misses(campaign, near, users)
    exclusions.check_forms(campaign, ids)
    with ledger.database.reading() as connection:
        # Under another spelling, a user who has been decided would get a second offer.
        decided = ledger.some_decided(connection, campaign)
        joins.check_near_misses(ids, undecided.values(), decided, "the campaign")
        if unknown := sorted(absent(connection, looked_up)):
            joins.check_join(looked_up, unknown, some_stored(connection), "the feature store")


def accept_forms(ledger: Ledger, seen: Decided) -> None:
    """Users have been let through, so the exclusion lists that they were checked against stand."""
    if met := seen.campaign.state.unmet_forms:
        with ledger.locked(seen.campaign.name) as (_, campaign):
            campaign.state.unmet_forms = [f for f in campaign.state.unmet_forms if f not in met]
