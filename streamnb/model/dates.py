"""Dates as people, mail headers and spreadsheets write them, into ISO 8601."""

import datetime
import functools
import re
from typing import Any, Literal

DateOrder = Literal["dmy", "mdy"]

UNCLEAR = "a date whose day and month could be swapped; set date_order to dmy or mdy"

_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d+")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d[01]\d[0-3]\d"
    r"|\d\d?(?:/\d\d?/|-\d\d?-|\.\d\d?\.)\d{4}|\d\d?(?:/\d\d?/|-\d\d?-)\d\d"
    r"|\d\d?\.\d\d\.\d\d(?= )"  # Without a time after it, that is rather a version.
    rf"|\d\d?[-/ ]{_MONTH}[-/ ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_WRITTEN = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? +)?(?P<date>{_DATE})"
    r"(?:(?:T|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<seconds>:\d\d)?(?:[.,]\d+)?"
    r"\s?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?P<offset>[-+]\d\d:?(?:\d\d)?)?(?: ?[(\[]?[a-z][\w/+-]{0,30}[)\]]?)?)?",
    re.IGNORECASE | re.ASCII,
)
_LONGEST = 80
_LAST_MONTH = 12


def _match(value: Any) -> re.Match[str] | None:
    is_candidate = type(value) is str and len(value) <= _LONGEST
    return _WRITTEN.fullmatch(value.replace("\u202f", " ")) if is_candidate else None


def orders_of(value: Any) -> set[DateOrder]:
    """The orders in which a date like 01/02/2026 can be read. Empty if it does not matter."""
    written = _match(value)
    numeric = _NUMERIC.fullmatch(written["date"]) if written else None
    if not numeric:
        return set()
    first = int(numeric[1])
    second = int(numeric[3])
    if first == second or min(first, second) > _LAST_MONTH or not min(first, second):
        return set()
    if second > _LAST_MONTH:
        return {"mdy"}
    return {"dmy"} if first > _LAST_MONTH or numeric[2] == "." else {"dmy", "mdy"}


def is_unclear(value: Any) -> bool:
    """Whether it is a date whose day and month could be swapped."""
    return len(orders_of(value)) > 1


def as_iso(value: Any, order: DateOrder | None = None) -> str | None:
    """The date or time that a text spells. None if it spells none, or needs an `order`."""
    written = _match(value)
    if not written:
        return None
    orders = orders_of(value)
    if len(orders) > 1 and not order:
        return None
    is_day_first = orders == {"dmy"} or (len(orders) > 1 and order == "dmy")
    date = _date(written["date"], is_day_first)
    if not date or not written["hour"]:
        return date
    hour = int(written["hour"])
    if written["half"]:
        hour = hour % 12 + 12 * (written["half"].lower() == "pm")
    return (
        f"{date}T{hour:02}:{written['minute']}{written['seconds'] or ''}{written['offset'] or ''}"
    )


@functools.lru_cache(2**14)
def _date(text: str, is_day_first: bool) -> str | None:
    try:
        moment: datetime.datetime = _parser().parse(text, dayfirst=is_day_first)
    except (ValueError, OverflowError):
        return None
    return moment.date().isoformat()


@functools.cache
def _parser() -> Any:
    from dateutil import parser

    class FixedCentury(parser.parserinfo):  # type: ignore[misc]
        """dateutil's own goes by today's date, on which replicas must not depend."""

        def convertyear(self, year: int, century_specified: bool = False) -> int:
            if year >= 100 or century_specified:
                return year
            return year + (1900 if year >= 69 else 2000)

    return parser.parser(FixedCentury())
