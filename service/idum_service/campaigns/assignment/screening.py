"""Put a campaign's conditions to the users of the requests that are decided together."""

from contextlib import suppress
from itertools import accumulate, pairwise

from idum.allocation.conditions import Fields, RecordFields, unknown_fields
from idum.allocation.limits import Standing
from idum.errors import IdumError
from idum_service.campaigns.campaign import Campaign
from idum_service.scoring.encoding import Encoded

LONE_USERS = 20
"""So many may come one by one without a field that a rule names, before that is an error."""


def unmet_fields(campaign: Campaign) -> list[str]:
    """Those that the conditions name, and that no user has had so far."""
    return [name for name in campaign.terms.named_fields if name not in campaign.state.fields_met]


def screen(
    campaign: Campaign, requests: list[Encoded | IdumError]
) -> tuple[list[Standing | None], list[str]]:
    """Each request's standing, if there are conditions; and the `unmet_fields` that they meet.

    A request that the conditions cannot be put to is replaced in the list by its error.
    """
    terms = campaign.terms
    standings: list[Standing | None] = [None] * len(requests)
    met: list[str] = []
    if not terms.named_fields:
        return standings, met
    sound = {i: done.fields() for i, done in enumerate(requests) if isinstance(done, Encoded)}
    unmet = unmet_fields(campaign)
    records = [fields for fields in sound.values() if isinstance(fields, RecordFields)]
    if not unmet and len(records) == len(sound) > 1:
        with suppress(IdumError):  # All at once is quicker. If that fails, each is tried alone.
            whole = terms.standing(
                RecordFields([user for some in records for user in some.records])
            )
            spans = pairwise(accumulate(map(len, records), initial=0))
            for index, (start, end) in zip(sound, spans, strict=True):
                standings[index] = whole[start:end]
            return standings, met
    for index, fields in sound.items():
        try:
            met += _met(campaign, unmet, fields)
            standings[index] = terms.standing(fields)
        except IdumError as error:
            requests[index] = error
    return standings, met


def _met(campaign: Campaign, unmet: list[str], users: Fields) -> list[str]:
    missing = [name for name in unmet if not users.has(name)]
    if missing and len(users) > (campaign.state.decided < LONE_USERS):
        raise unknown_fields(missing, users.names())
    return [name for name in unmet if name not in missing]
