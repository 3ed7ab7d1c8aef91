"""Numbers as banks, spreadsheets and people write them, and their words for a missing value."""

import math
import re

# Every word for a missing value is here. Which of them count depends on where the value stands.
_USUAL_WORDS = frozenset({"na", "n/a", "n.a.", "nan", "null", "-", "--"})

MISSING = _USUAL_WORDS | {"none", "–", "—", ".", "?"}
"""Among numbers and times, in any letter case. As categories these are values: NA is Namibia."""

PLACEHOLDERS = MISSING | {"never", "unknown", "pending", "tbd"}
"""As a feature's first value, in any letter case, these say nothing of the values to come."""

MISSING_LABELS = _USUAL_WORDS | {"#n/a"}
"""In any letter case. A file with such a label is refused until the user says what it means."""

_SPREADSHEET_ERRORS = "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"

MISSING_CELLS = "", "?", "NULL", "NaN", "\\N", "<NA>", *_SPREADSHEET_ERRORS
"""In any column of a CSV file, spelled just so. Programs write these, and never as a value."""

_LONGEST = 64
_CURRENCY = (
    r"(?:US|R|CA?|AU?|NZ|HK|S|MX)?\$|[€£¥￥₹₩₽₺₪₫₱₴₦฿元円]|kr\.?|zł|Kč|Ft|Rs\.?|Rp"
    "|USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD"
    "|KRW|RUB|TRY|AED|ILS|THB|IDR|PHP|MYR|NGN"
)
_UNIT = re.compile(rf"^([-+(]?)\s*(?:{_CURRENCY})|(?:{_CURRENCY}|%)\s*(\)?)$")
_NEGATIVE = re.compile(r"\((.*)\)|(.*[.,]\d+)-|(.*[.,]\d\d) ?D[Rr]")
_CREDIT = re.compile(r"(?<=[.,]\d\d) ?C[Rr]$")
_SPACED_GROUPS = re.compile(r"[-+]?\d{1,3}(?:[ '’\u00a0\u202f]\d{3})+(?:[.,]\d*)?")
_THOUSANDS_OF_DOLLARS = re.compile(r"[-(]?[$£]\s*\d{1,3},\d{3}\)?")


def _pattern(point: str, group: str) -> re.Pattern[str]:
    """A bare number with this decimal point, and this sign between groups of digits."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    return re.compile(rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}


def _undressed(text: str) -> str:
    """Without currency or percent sign, grouping spaces or accountants' signs."""
    text = _CREDIT.sub("", text.replace("−", "-"))
    text, units = _UNIT.subn(r"\1\2", text, count=1)
    text = text.strip()
    if units and text in ("-", "–", "—"):  # Excel's accounting format writes zero as "$ -".
        return "0"
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + "".join(negative.groups("")).strip()
    elif text[:1] in ("-", "+"):
        text = text[0] + text[1:].lstrip()
    if _SPACED_GROUPS.fullmatch(text):
        return re.sub(r"[^-+.,\d]", "", text)
    return text


def read_number(text: str, decimal_mark: str) -> float | None:
    """What the text says with that decimal mark: NaN if it says "missing", None if no number.

    >>> read_number("$(1,234.50)", "."), read_number("1.234,50 €", ","), read_number("12,5", ".")
    (-1234.5, 1234.5, None)
    """
    text = text.strip()
    if len(text) > _LONGEST:
        return None
    if not _NUMBER[decimal_mark].fullmatch(text):
        if text.lower() in MISSING:
            return math.nan
        if decimal_mark == "," and _THOUSANDS_OF_DOLLARS.fullmatch(text):
            return None
        text = _undressed(text)
        if not _NUMBER[decimal_mark].fullmatch(text):
            return None
    between_groups = "," if decimal_mark == "." else "."
    return float(text.replace(between_groups, "").replace(",", "."))
