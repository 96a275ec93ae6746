"""Set a campaign up for a model, or for none: what it knows, and whom it expects."""

from msgspec.structs import replace

from idum.bundle.files import HELD_OUT, Bundle
from idum.scoring.held_out import HeldOut
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.policy.appraisal import (
    blank_options,
    known_offers,
    options_from,
    usual_cost,
)
from idum_service.campaigns.policy.boldness import boldness_for
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.offer_costs import coupon_priors
from idum_service.campaigns.policy.trial import trial_for
from idum_service.campaigns.state import ModelFacts

PRIOR_USERS = 200
"""The model's held-out rows count as this many users, in the forecast of those to come."""
SAMPLE_ROWS = 10_000
"""So many of them are enough to go by."""


def adopt_model(campaign: Campaign, bundle: Bundle | None) -> None:
    """Forget the users seen so far, and expect ones like this model's held-out rows."""
    terms = campaign.terms
    state = campaign.state
    state.liability.expect(coupon_priors(bundle.manifest if bundle else None, terms))
    state.price_list = None
    state.sampled_from = max(state.clocks, default=0.0) + 1e-3
    if bundle is None:
        learnt = state.facts or ModelFacts("outcome", None, False, (), 0.0, 0.0)
        lower_is_better = bool(terms.lower_is_better)
        state.facts = replace(learnt, lower_is_better=lower_is_better, unseen=tuple(terms.offers))
        return expect_users_like(campaign, blank_options(1, terms))
    manifest = bundle.manifest
    known = known_offers(manifest, terms)
    campaign.model = manifest.version
    state.facts = ModelFacts.of(bundle, terms.offers)
    scores = HeldOut.from_bytes(bundle.read(HELD_OUT)).scores[:SAMPLE_ROWS]
    state.boldness = boldness_for(manifest, scores, terms)
    state.trial = None
    if known and campaign.explores_only:
        state.trial = trial_for(manifest, known, terms, usual_cost(terms, state.boldness))
    return expect_users_like(campaign, options_from(manifest, scores, terms, state.boldness))


def expect_users_like(campaign: Campaign, options: Options) -> None:
    """Start the forecast of demand afresh."""
    campaign.state.top = options.top_rate()
    campaign.forecast = options.demand(campaign.state.top).resized(PRIOR_USERS)
