"""A rule with conditions and limits, on fields that no model reads."""

import polars as pl

LIMITED = {
    "offers": {"c5": {"cost": 5}, "c10": {"cost": 10}},
    "budget": 3_000,
    "eligible": {"years": {"min": 18}},
    "limits": [{"where": {"shelf": ["a"]}, "budget": 200}, {"offer": "c10", "count": 30}],
}


def with_fields(users):
    row = pl.int_range(pl.len())
    return users.with_columns(
        years=10 + row % 61, shelf=pl.when(row % 2 == 0).then(pl.lit("a")).otherwise(pl.lit("b"))
    )
