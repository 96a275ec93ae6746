"""What is remembered of the exclusion list that holds for all campaigns."""

import msgspec

ALL_CAMPAIGNS = 0
"""The `campaign` of its rows in the table of exclusions. Campaigns are numbered from 1."""


class SharedList(msgspec.Struct, omit_defaults=True):
    """A campaign's `State` has the same fields for its own list."""

    excluded: int = 0
    unmet_forms: list[str] = []
