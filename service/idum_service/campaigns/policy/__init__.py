"""Who gets which offer. No database, clock or model is in reach.

Four pure steps, a module each:

1. `eligibility`: what each user could be offered, and at what cost. It runs as users are scored,
   since the demand of a whole file must be known before any of its users is decided.
2. `randomisation`: who is held out, and who is explored with which arm.
3. `pricing`: each offer's gain, net of its cost at the budget's price.
4. `debit`: each user in turn gets their arm, as far as the money goes.

`pipeline` runs the last three, and books the result on a `Campaign` in memory.
"""
