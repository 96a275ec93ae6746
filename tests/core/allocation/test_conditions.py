from datetime import date

import polars as pl
import pytest

from idum import IdumError
from idum.allocation import Rule
from idum.allocation.conditions import RecordFields, TableFields

USERS = pl.DataFrame(
    {
        "Home Country": ["DE", " de ", "FR", None],
        "age": [17.0, 18.0, None, 65.5],
        "member": [True, False, None, True],
        "joined": [date(2024, 1, 1), date(2025, 6, 1), date(2025, 6, 2), None],
        "score": pl.Series([0.1, 0.2, None, 0.3], dtype=pl.Float32),
    }
)
AS_TEXT = USERS.cast(pl.String)
FORMS = {
    "typed": TableFields(USERS),
    "text": TableFields(AS_TEXT),
    "records": RecordFields(USERS.with_columns(score=AS_TEXT["score"].cast(float)).to_dicts()),
    "sparse records": RecordFields(
        [{name: v for name, v in user.items() if v is not None} for user in AS_TEXT.to_dicts()]
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("eligible", "met"),
    [
        ({"home_country": ["DE", "AT"]}, [0, 1]),
        ({"Home Country": "fr"}, [2]),
        ({"age": {"min": 18}}, [1, 3]),
        ({"age": [18, "65.5"]}, [1, 3]),
        ({"member": True}, [0, 3]),
        ({"member": "no"}, [1]),
        ({"joined": {"min": "2024-01-02", "max": "2025-06-01"}}, [1]),
        ({"score": {"max": 0.1}}, [0]),
        ({"age": {"max": 18}, "member": [1]}, [0]),
        ({"absent": {"min": 0}}, []),
    ],
)
def test_users_meet_the_same_conditions_in_any_form(form, eligible, met):
    standing = Rule.given(top_k=1, eligible=eligible).standing(FORMS[form])
    assert standing.eligible.nonzero()[0].tolist() == met


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"eligible": {"age": {"min": 3, "max": 2}}}, "min is above max"),
        ({"eligible": {"age": {"min": "old"}}}, "not a number"),
        ({"eligible": {"age": []}}, "at least 1"),
        ({"limits": [{"offer": "a"}]}, "either a budget or a count"),
        ({"limits": [{"count": 1, "per": "P1D"}]}, r"limits\[0\].per is only for a campaign"),
        ({"cooldown": "P14D"}, "cooldown is only for a campaign"),
        ({"holdout": 0.1}, "holdout is only for a campaign"),
        ({"offers": {"a": {"percent": 10, "charged": "on_issue"}}}, "no cost until it is used"),
        ({"offers": None, "limits": [{"budget": 5}]}, "needs offers"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(terms, message):
    with pytest.raises(IdumError, match=message):
        Rule.given({"offers": {"a": 5}, "top_k": 1} | terms)


@pytest.mark.parametrize(
    "fields", [TableFields(pl.DataFrame({"joined": [45_300]})), RecordFields([{"joined": 45_300}])]
)
def test_a_spreadsheets_count_of_days_is_not_compared_with_a_date(fields):
    rule = Rule.given(top_k=1, eligible={"joined": {"min": "2025-01-01"}})
    with pytest.raises(IdumError, match="is not a date"):
        rule.standing(fields)
