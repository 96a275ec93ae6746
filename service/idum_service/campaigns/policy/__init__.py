"""Who gets which offer. No database or clock is in reach.

Five pure steps, a module each:

1. `eligibility`: what each user could be offered, and at what cost. It runs as users are scored,
   since the demand of a whole file must be known before any of its users is decided. `appraisal`
   makes these options from scores, with `beliefs` about their gains, laid out as `scenarios`.
2. `randomisation`: who is held out, and who is explored uniformly if the terms ask for that.
3. `pricing`: the price of the budget; or `limit_pricing`, a price for each limit too.
4. `choice`: each user's chance of each arm at that price.
5. `debit`: each user in turn gets their arm, as far as the `headroom` goes.

`pipeline` runs the last four, and `booking` puts the result on a `Campaign` in memory. `boldness`
sets how far it explores, and `trial` limits the money of one whose model has shown no effect.
"""
