"""The ways of writing a date that can mean only one day."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from idum.errors import IdumError, quoted

AS_OF = "as_of"
"""The column or field that says when a user's features were true. It is never a feature."""
DAY_OR_MONTH_FIRST = r"([0-9]{1,2})[/-]([0-9]{1,2})[/-]([0-9]{4})\b"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = "(?P<m>{})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?".format("|".join(_MONTHS))
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
FORMS = [
    re.compile(rf"{_WEEKDAY}{pattern}(?P<time>(?:,? |t).*)?")
    for pattern in (
        r"(?P<y>\d{4})[/-](?P<m>\d\d?)[/-](?P<d>\d\d?)",
        r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})",
        rf"(?P<d>\d\d?)[ -]{MONTH_NAME}[ -](?P<y>\d{{4}})",
        rf"{MONTH_NAME} (?P<d>\d\d?),? (?P<y>\d{{4}})",
    )
]
_CLOCK = re.compile(
    r"(?:,? |t)(?P<hour>\d\d?)(?P<rest>(?::\d\d){1,2}(?:[.,]\d+)?)"
    r" ?(?P<half>[ap]m\b)? ?(?P<zone>.*)"
)
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+])(\d\d?):?(\d\d)?(?: [a-z]+| ?[\[(].*[\])])?")
ZONE_HOURS = (
    dict.fromkeys(("", "z", "utc", "gmt", "wet"), 0)
    | {"west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "sgt": 8, "hkt": 8}
    | {"jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
    | {"edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
)
"""Not BST, CST or IST, each of which names several zones."""
_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))
SERIAL_DAYS = (30_000, 60_000)
"""The years 1982 to 2064, as spreadsheets count days. As days since 1970 they begin in 2052."""


def days(plain: str) -> float | None:
    """Since 1970, for text in lower case. None if it has no date's form; UTC if it has no zone."""
    found = next(filter(None, (pattern.fullmatch(plain) for pattern in FORMS)), None)
    if found is None:
        return None
    month = found["m"]
    time = found["time"] or ""
    zone: tzinfo = UTC
    if clock := _CLOCK.fullmatch(time):
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"] == "pm")
        time = f"t{hour:02}{clock['rest']}"
        zone = _zone(clock["zone"])
    day = date(
        int(found["y"]),
        1 + _MONTHS.index(month) if month in _MONTHS else int(month),
        int(found["d"]),
    )
    moment = datetime.fromisoformat(f"{day}{time.upper()}")
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() / 86_400


def written(days: float) -> str:
    """The opposite of `days`, to the second. Midnight is left out."""
    seconds = round(min(max(days, _FIRST_DAY), _LAST_DAY) * 86_400)
    moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _zone(name: str) -> tzinfo:
    if name in ZONE_HOURS:
        return timezone(timedelta(hours=ZONE_HOURS[name]))
    if offset := _OFFSET.fullmatch(name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    if zone := _zones().get(name.strip("[]")):
        return ZoneInfo(zone)
    raise IdumError(
        f"{quoted(name.upper())} does not name one time zone. Write an offset, such as +05:30"
    )


@cache
def _zones() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}
