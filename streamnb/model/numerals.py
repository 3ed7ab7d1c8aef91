"""Numbers as banks, spreadsheets and people write them."""

import math
import re

MISSING = frozenset({"na", "n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", ".", "?"})
"""In any letter case, and only among numbers. As categories these are values: NA is Namibia."""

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
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    return re.compile(rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}


def _undressed(text: str) -> str:
    """Without currency or percent sign, grouping spaces or accountants' signs."""
    text, units = _UNIT.subn(r"\1\2", _CREDIT.sub("", text.replace("−", "-")), count=1)
    text = text.strip()
    if units and text in ("-", "–", "—"):
        return "0"
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + "".join(negative.groups("")).strip()
    elif text[:1] in ("-", "+"):
        text = text[0] + text[1:].lstrip()
    return re.sub(r"[^-+.,\d]", "", text) if _SPACED_GROUPS.fullmatch(text) else text


def read_number(text: str, mark: str) -> float | None:
    """What the text says with that decimal mark: NaN if it says "missing", None if no number.

    >>> read_number("$(1,234.50)", "."), read_number("1.234,50 €", ","), read_number("12,5", ".")
    (-1234.5, 1234.5, None)
    """
    if len(text := text.strip()) > _LONGEST:
        return None
    if not _NUMBER[mark].fullmatch(text):
        if text.lower() in MISSING:
            return math.nan
        if mark == "," and _THOUSANDS_OF_DOLLARS.fullmatch(text):
            return None
        if not _NUMBER[mark].fullmatch(text := _undressed(text)):
            return None
    return float(text.replace("," if mark == "." else ".", "").replace(",", "."))
