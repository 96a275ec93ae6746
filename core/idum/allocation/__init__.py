"""Who gets which offer: the rule, the knapsack solver behind it, and the answer."""

from idum.allocation.assignment import Allocation, allocate
from idum.allocation.offer import Offer
from idum.allocation.rule import Rule
from idum.allocation.solver import NOBODY, Solution, solve

__all__ = ["NOBODY", "Allocation", "Offer", "Rule", "Solution", "allocate", "solve"]
