"""Turn a model's dates into ages. `idum.features.ageing` says how the moment is found."""

from collections.abc import Collection, Sequence

import numpy as np

from idum.arrays import Floats, Matrix
from idum.errors import IdumError, listed, quoted
from idum.features.ageing import FEWEST_DATES, moment_of_few
from idum.features.schema import Feature
from idum.tables.dates import AS_OF


class Ages:
    """For a model with ageing dates. All age together, and the freshest column shows how far."""

    def __init__(self, features: Sequence[Feature], relied_on: Collection[str]) -> None:
        found = {j: feature.ageing for j, feature in enumerate(features) if feature.ageing}
        self.columns = list(found)
        self._ageing = list(found.values())
        self._ends = np.array([each.end for each in self._ageing])
        self._youngest = np.array([min(0, each.ages[0]) for each in self._ageing])
        self._lead = int(np.argmin([each.median - each.ages[0] for each in self._ageing]))
        self._relied_on = [features[j].name for j in found if features[j].name in relied_on]

    def moment(self, dates: Floats | Matrix) -> float:
        """Of users who have no `as_of`. `dates` has a column for each of `columns`."""
        lead = self._ageing[self._lead]
        known = dates[~np.isnan(dates[:, self._lead]), self._lead].astype(np.float64)
        if len(known) < FEWEST_DATES:
            today_or_end = moment_of_few(self._ageing, lead, dates.astype(np.float64))
            # A date that decides nothing should not make anyone look out of distribution.
            if len(known) and not self._relied_on and not lead.is_recent():
                return min(today_or_end, float(known.max()) + lead.ages[-1])
            return today_or_end
        moment = lead.moment_of_many(known)
        if moment is None and self._relied_on:
            raise IdumError(
                f"The model reads {listed(self._relied_on)} as an age, and these users do not show "
                "when their dates were taken: they are spread unlike the log's, as a segment's "
                f"are. Give each user a column or field {quoted(AS_OF)} with that day."
            )
        return float(np.quantile(known, 0.5)) + lead.median if moment is None else moment

    def aged(self, read: Matrix) -> Matrix:
        """`read` has dates, and then a last column of `as_of`. The result has ages, and no such."""
        matrix = read[:, :-1].copy()
        dates = matrix[:, self.columns]
        moments = read[:, -1].astype(np.float64)
        if (unsaid := np.isnan(moments)).any():
            moments[unsaid] = np.float32(self.moment(dates[unsaid]))  # As if it had been said.
        ages = (moments - self._ends[self._lead])[:, None] + self._ends - dates
        # In a zone that is ahead of UTC, today's date is up to a day in the future.
        ages = np.where(ages >= self._youngest - 1, np.maximum(ages, self._youngest), ages)
        matrix[:, self.columns] = ages
        return matrix

    def moment_behind(self, dates: Floats, row: Matrix) -> float | None:
        """The moment at which one user's dates gave the ages in their `row`."""
        moments = dates + row[self.columns] - self._ends + self._ends[self._lead]
        return next((float(moment) for moment in moments if not np.isnan(moment)), None)
