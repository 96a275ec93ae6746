"""What each of a campaign's terms means, and its default.

`Terms` and the command line both read these. Help must be quick, so no library is imported here.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Term[Value]:
    default: Value
    meaning: str


AUDIENCE = Term(None, "How many users are expected in all.")
HOLDOUT = Term(0.1, "The share who get nothing, to measure against.")
EXPLORE = Term(
    None, "The share who get an arm at random. By default, chance goes where the model is unsure."
)
EXPLORE_BUDGET = Term(None, "The share of the budget that such exploration may spend.")
UNIFORM_USERS, UNIFORM_BUDGET = 0.05, 0.1
"""What each of those two is, if only the other is given."""
LOWER_IS_BETTER = Term(None, "The outcome is one to avoid, such as churn. A model says so itself.")
OUTCOME_WINDOW = Term(
    "P7D", "How long after a decision its outcome is known: seconds, or an ISO 8601 duration."
)
COOLDOWN = Term(None, "Leave out users who had an offer from any campaign within this time.")
PAUSE_ON_HARM = Term(True, "Pause on sound evidence that the offers do harm, or lose money.")
PAUSE_ON_OOD = Term(True, "Pause when the feed of a feature that the model needs looks broken.")
