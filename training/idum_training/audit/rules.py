"""Refuse a log with no overlap: a rule chose who got the offer, so no control user is alike."""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from idum.arrays import Flags, Integers
from idum.errors import IdumError, listed, quoted
from idum_training.data.columns import Column
from idum_training.data.log import Log
from idum_training.data.rows import Widened
from idum_training.nuisance.propensity import Propensity, estimate_propensity

FEWEST_ROWS = 10
LEAST_OVERLAP = 0.03
"""The least share of users who are comparable, and of the arm's variance that is unexplained. An
estimate blurs the edge of a rule, so a smaller share may really be none."""
RANDOM_SHARE = 0.25
"""With so much unexplained there is overlap, so a small experiment inside a large log passes."""
HIDDEN_SHARE = 1 / 3
"""Left-out columns are a rule if they take the overlap from this share of the users."""
STRAY_SHARE = 0.01
_OFFER_WORDS = re.compile(
    "coupon|offer|treat|discount|voucher|promo|variant|control|hold.?out|sent|mail|expos|assign"
    r"|receiv|campaign|test|experiment|(?<![a-z])(arm|ab|cell|group|data|sample)(?![a-z])",
    re.IGNORECASE,
)
_RULE_WORDS = re.compile(
    "eligib|opt.?(in|out|ed)|consent|allow|qualif|subscri|member|loyal|vip|premium|tier|card"
    "|reachable|valid|(?<![a-z])can(?![a-z])",
    re.IGNORECASE,
)
ORDERED_ROWS = 100


def refuse_no_overlap(log: Log, propensity: Propensity) -> None:
    """Raise unless each arm has users who could have got it or control, and some got each."""
    for arm in range(1, len(log.arms.labels)):
        if not _overlaps(log, propensity, arm):
            names = [*(feature.name for feature in log.features), log.roles.environment or ""]
            drivers = [names[j] for j in propensity.drivers]
            named = log.roles.propensity if log.logged else log.roles.environment
            raise rule_error(drivers or [named or log.roles.treatment], log.arms.labels[arm])


def refuse_hidden_rules(
    log: Log, left_out: Sequence[Column], propensity: Propensity, fold: Integers, seed: int
) -> None:
    """Raise if columns that the model does not read settled who got an offer.

    `left_out` are those that predict the arm. The propensity is estimated again with them, and must
    still leave overlap.
    """
    treated = log.arm > 0
    for column in left_out:
        if marks_exactly(column, treated) and not records_the_offer(column, log):
            raise rule_error([column.name])
    # What never varies in control, such as a redemption, was most likely written after the offer.
    earlier = [column for column in left_out if _differs(column, ~treated)[~treated].mean() > 0.01]
    if not earlier:
        return
    x, categorical = log.confounders
    wide = Widened(x, np.column_stack([column.cells for column in earlier]))
    kinds = [*categorical, *(column.categorical for column in earlier)]
    fuller = estimate_propensity(log, wide, kinds, fold, seed)
    rare, rare_before = (_either_rare(each, log.arm) for each in (fuller, propensity))
    names = [earlier[j - x.shape[1]].name for j in fuller.drivers if j >= x.shape[1]]
    names = names or [earlier[0].name]
    arm = int((rare.mean(0) - rare_before.mean(0)).argmax())
    label = log.arms.names[arm]
    if not _overlaps(log, fuller, arm + 1):
        raise rule_error(names, label)
    if (hidden := rare[:, arm].mean() - rare_before[:, arm].mean()) > HIDDEN_SHARE:
        raise IdumError(
            f"The model does not read {listed(names)}, which settled for {hidden:.0%} of users "
            f"whether they could get {quoted(label)}. Left out, that would pass for an effect. "
            f"Train with it as a feature or, if it is a week or a wave, with --environment "
            f"{shlex.quote(names[0])}."
        )


def refuse_id_ranges(log: Log, ids: Sequence[Column]) -> None:
    """Raise if the offers went to whole ranges of an id, as to the oldest customers."""
    for column in ids:
        treated = (log.arm > 0)[np.argsort(column.cells, kind="stable")]
        changes = np.count_nonzero(np.diff(treated))
        if len(treated) >= ORDERED_ROWS and changes < len(log.arms.labels):
            raise IdumError(
                f"The offers went to whole ranges of {quoted(column.name)}. If it was given out "
                "before the offers were, it tells older users from newer ones, and this log "
                "cannot show the effect. Only if it was numbered after a lottery, use --randomised."
            )


def _overlaps(log: Log, propensity: Propensity, arm: int) -> bool:
    """Whether enough rows could have got either this arm or control."""
    possible = propensity.possible(log.arm)[:, arm - 1]
    if min((log.arm[possible] == each).sum() for each in (0, arm)) < FEWEST_ROWS:
        return False
    if not propensity.estimated:
        return True
    rows = np.isin(log.arm, (0, arm))
    got = log.arm[rows] == arm
    pair = propensity.by_arm[rows][:, [0, arm]] + 1e-12
    unexplained = np.mean((got - pair[:, 1] / pair.sum(1)) ** 2) / got.var()
    return bool(min(possible.mean(), unexplained) >= LEAST_OVERLAP or unexplained >= RANDOM_SHARE)


def rule_error(columns: Sequence[str], arm: str | None = None) -> IdumError:
    """The error for a log in which these columns settled who got the arm."""
    offer = "an offer" if arm is None else quoted(arm)
    return IdumError(
        f"A rule chose who got {offer}: {listed(columns)} tell{'s' * (len(columns) == 1)} it "
        "almost exactly. Those users are unlike those in control, so this log cannot show the "
        "effect, with or without that column. Use a log in which some of the users who met the "
        "rule were drawn by lot to get nothing. (A column that was only written after a lottery is "
        "no rule: take it out of the file.)"
    )


def marks_exactly(column: Column, treated: Flags) -> bool:
    """Whether the column has one value in control, and never that value among the treated."""
    differs = _differs(column, ~treated)
    return bool(max(differs[~treated].mean(), 1 - differs[treated].mean()) <= STRAY_SHARE)


def records_the_offer(column: Column, log: Log) -> bool:
    """Whether a column that marks the treated exactly is a note of the offer, and not its cause.

    The rows cannot prove either. A note is blank in control, is an amount that follows from the
    arm, or is named for an offer. Anything else, such as `vip`, is taken for a rule, and so is
    what is named for a user's standing, such as `promo_eligible`.
    """
    cells = column.cells
    if _RULE_WORDS.search(column.name):
        return False
    if np.isnan(cells[log.arm == 0]).mean() > 0.5 or _OFFER_WORDS.search(column.name):
        return True
    by_arm = (log.arm == arm for arm in range(len(log.arms.labels)))
    follows = all(_differs(column, rows)[rows].mean() <= STRAY_SHARE for rows in by_arm)
    return follows and not column.categorical and not np.isin(cells, (0, 1)).all()


def _differs(column: Column, group: Flags) -> Flags:
    """[rows]: whether the value differs from the median in `group`."""
    cells = np.nan_to_num(column.cells, nan=-np.inf)
    return cells != np.quantile(cells[group], 0.5, method="lower")


def _either_rare(propensity: Propensity, arm: Integers) -> Flags:
    """[rows, arms]: the arm, or control, is rare for users like this one."""
    rare = propensity.rare(arm)
    return rare[:, 1:] | rare[:, :1]
