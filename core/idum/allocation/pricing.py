"""The linear relaxation, solved by putting a price on money.

At a given price each user takes the offer with the best gain net of its priced cost, and the best
users take the slots. That plan's net value is a line in the price, and the relaxation's optimum
is the lowest point of the lines' upper envelope. The search keeps one plan that overspends and one
that does not, and tries the price at which their lines cross (Eisner and Severance, 1976). It ends
after about log(users) passes, each linear in the users.

At the final price both plans are optimal, and so is every plan on the way from one to the other.
Walking that way until the money runs out loses at most the gain of the one step left untaken.
"""

from dataclasses import dataclass

import numpy as np

from idum.allocation.knapsack import Choice, Knapsack
from idum.arrays import Indices

TOLERANCE = 1e-13


@dataclass(frozen=True)
class PricedChoice:
    """Every user's best offer at one shadow price of the budget, and the totals."""

    choice: Choice
    gain: float
    cost: int
    price: float
    """Of one unit of money."""
    slot_price: float
    """Of one slot: the best net gain that was turned away."""

    def bound(self, budget: int) -> float:
        """No allocation within the budget gains more."""
        return self.gain + self.price * (budget - self.cost)


def relax(problem: Knapsack) -> tuple[Choice, PricedChoice]:
    """A choice within the budget, and the plan at the price that bounds it."""
    over = _plan_at(problem, 0.0)
    if over.cost <= problem.budget:
        return over.choice, over
    # At twice the best rate of return, only free offers are taken.
    under = _plan_at(problem, 2 * float((problem.gains / problem.costs.clip(1)).max()))
    while True:
        torn = np.flatnonzero(over.choice != under.choice)
        if problem.slots == problem.users > max(8 * len(torn), 1_000):
            return _relax_among(problem, torn, over, under)
        price = max(0.0, (over.gain - under.gain) / (over.cost - under.cost))
        plan = _plan_at(problem, price)
        progress = plan.gain - under.gain - price * (plan.cost - under.cost)
        if progress <= TOLERANCE * over.gain or not under.cost < plan.cost < over.cost:
            return _walk(problem, under.choice, over.choice), plan
        over, under = (plan, under) if plan.cost > problem.budget else (over, plan)


def _relax_among(
    problem: Knapsack, torn: Indices, over: PricedChoice, under: PricedChoice
) -> tuple[Choice, PricedChoice]:
    """With no limit on slots, whoever chooses alike at two prices does so at any between."""
    choice = under.choice.copy()
    choice[torn] = 0
    left = problem.budget - int(problem.cost(choice).sum())
    choice[torn], plan = relax(problem.among(torn, left, len(torn)))
    return choice, _plan_at(problem, min(max(plan.price, over.price), under.price))


def _plan_at(problem: Knapsack, price: float) -> PricedChoice:
    choice, best = problem.best(price)
    slot_price = 0.0
    if np.count_nonzero(choice) > problem.slots:
        slot_price = float(np.partition(best, -problem.slots - 1)[-problem.slots - 1])
        seated = best > slot_price
        seated[np.flatnonzero(best == slot_price)[: problem.slots - seated.sum()]] = True
        choice *= seated
    gain = float(problem.gain(choice).sum())
    cost = int(problem.cost(choice).sum())
    return PricedChoice(choice, gain, cost, price, slot_price)


def _walk(problem: Knapsack, start: Choice, end: Choice) -> Choice:
    """A step changes one user's offer, or seats one user and unseats at most one."""
    differ = start != end
    leaving = np.flatnonzero(differ & (end == 0))[::-1]
    joining = np.flatnonzero(differ & (start == 0))
    changing = np.flatnonzero(differ & (start > 0) & (end > 0))
    step = np.zeros(problem.users, np.intp)
    for users, first in ((changing, 1), (leaving, 1 + len(changing)), (joining, 1 + len(changing))):
        step[users] = first + np.arange(len(users))
    spent = np.zeros(step.max() + 1, np.int64)
    np.add.at(spent, step[differ], (problem.cost(end) - problem.cost(start))[differ])
    too_much = np.cumsum(spent) > problem.budget - problem.cost(start).sum()
    return np.where(step < np.argmax(too_much), end, start)
