"""The one rule that gives a feature its kind, from its first value or from a file's many."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model import dates, forms
from streamnb.model.numerals import PLACEHOLDERS, read_number
from streamnb.model.values import Kind, as_scalar, form_of, number_of, time_of, time_parts
from streamnb.model.vectors import is_vector
from streamnb.model.words import is_sentence

_WORDS_OF_NAME = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|[^\W_]+|#")
_OWNERS = "user|customer|cust|client|account|order|merchant|shop|store|card|item|product|session"
_ID_NAME = re.compile(
    rf"(.* )?((u|uu|gu|{_OWNERS}|device|ticket|transaction|txn|member|employee|invoice|row)?ids?"
    r"|code|ref|reference|sku|mcc|bin|iin|last4|iban|phone|zip|zipcode|postal|postcode|plz)"
    r"|(id|ref) .*|.+ (no|nr|number|key|#)|.*(编号|编码|序号)"
)
_ROW_NUMBER_NAME = re.compile(r"index|row|no|nr|#|unnamed 0|key")
_TIME_NAME = re.compile(
    r"(.* )?(\w*time|\w*timestamp|date|epoch|ts|created|updated|modified)( .*)?|.+ (at|on)( ms)?"
)
_QUANTITY_NAME = re.compile(
    r"\b(amount|amt|price|cost|total|subtotal|balance|fee|cents|qty|quantity|count|age|score"
    r"|weight|length|duration|seconds|minutes|hours|days)\b"
)
_CODE = re.compile(r"[0+]\d+|\d{16,}")
# How many values it takes to tell that they do not repeat, with and without a name like an id's.
_FEWEST_IDS = 5
_FEWEST_UNNAMED_IDS = 50
_VECTORS_LOOKED_AT = 50


class Verdict(NamedTuple):
    """A feature's kind, and the reason in words that a user is shown."""

    kind: Kind
    reason: str


class _Sample:
    """Values, counted by what each looks like."""

    def __init__(self, values: Sequence[Any], decimal_mark: str) -> None:
        self.numbers = Counter[Any]()
        self.codes = Counter[Any]()
        """Digits that a number would spoil: with a leading 0 or +, or too many for a float."""
        self.words = Counter[Any]()
        self.others = 0
        # With its type, True is not counted as 1. Other objects may not be hashable.
        typed = Counter[Any](
            (type(each), each if isinstance(each, str | int | float) else None) for each in values
        )
        for (kind, value), count in typed.items():
            number = read_number(value, decimal_mark) if kind is str else value
            if kind is str and _CODE.fullmatch(value):
                self.codes[value] += count
            elif kind is bool or (kind is str and number is None):
                self.words[str(value)] += count
            elif kind not in (str, int, float):
                self.others += count
            elif number == number:  # NaN is missing.
                self.numbers[number] += count
        self.present = sum(each.total() for each in (self.numbers, self.codes, self.words))
        self.distinct = len(self.numbers) + len(self.codes) + len(self.words)

    def share(self, test: Callable[[str], object]) -> float:
        """The share of all values that are words and pass the test."""
        return sum(count for word, count in self.words.items() if test(word)) / self.present

    def is_whole(self) -> bool:
        """Whether none of the numbers has a fraction."""
        floats = (each for each in self.numbers if type(each) is float)
        return all(math.isfinite(each) and each % 1 == 0 for each in floats)

    def is_distinct(self, share: float, fewest: int) -> bool:
        """Whether there are enough values, and that share of them differ."""
        return self.present >= fewest and self.distinct >= share * self.present

    def is_numeric(self) -> bool:
        """A few words among numbers are mistakes. "2", "4" and "more" are categories."""
        words = self.words.total()
        few = self.present // 20
        is_filler = len(self.words) <= 2 and len(self.numbers) > 20
        return (
            self.numbers.total() > words
            and self.codes.total() <= few
            and (words <= max(1, few) or is_filler)
        )


def reads_as_sentence(value: Any) -> bool:
    """Whether a value is a string that reads as free text and not as a category."""
    return isinstance(value, str) and is_sentence(value.encode(errors="replace"))


def is_time(value: Any) -> bool:
    """Whether a value is a string that spells a time."""
    if not isinstance(value, str):
        return False
    try:
        float(value)
    except ValueError:
        return time_parts(value) is not None or dates.is_unclear(value)
    return False  # Only its name can make a number a time.


def _is_never(word: str) -> bool:
    return word == "False" or (fits("time", word) and time_parts(word) is None)


def fits(kind: Kind, value: Any) -> bool:
    """Whether a continuous feature, or a time, can take the value."""
    try:
        (number_of if kind == "continuous" else time_of)(value, "")
    except InvalidRow:
        return False
    return True


def spaced_name(name: str) -> str:
    """A name's words in lower case: "userId" and "user_id" become "user id"."""
    return " ".join(_WORDS_OF_NAME.findall(name)).lower()


def _is_unix_time(number: float) -> bool:
    units = 1, 1e3, 1e6, 1e9
    return any(forms.FIRST_UNIX_TIME * unit < number < 4e9 * unit for unit in units)


def _is_compact_date(number: float) -> bool:
    return number < 1e8 and dates.as_iso(str(number).removesuffix(".0")) is not None


def judge(
    name: str, values: Sequence[Any], decimal_mark: str | None = None, may_ignore: bool = False
) -> Verdict | None:
    """The kind of a feature with this name and these values. None while all values are missing.

    Cells of a text table come with their `decimal_mark`, and values that have types without one.
    Only a caller that has seen enough of the values `may_ignore` a feature.
    """
    present = [value for value in map(as_scalar, values) if value is not None]
    some = present[:_VECTORS_LOOKED_AT]
    if 2 * sum(map(is_vector, some)) >= len(some) > 0:
        return Verdict("vector", "long lists of fractions")
    if any(type(value) is list for value in present):
        items = [item for each in present for item in (each if type(each) is list else [each])]
        if 3 * sum(map(reads_as_sentence, items)) > len(items):
            return Verdict("text", "lists of sentences")
        return Verdict("categorical", "lists, whose items each count")
    if not present:
        return None
    sample = _Sample(present, decimal_mark or ".")
    if not sample.present:
        if not may_ignore:
            return Verdict("categorical", "short values")
        return Verdict("ignore", "neither numbers, strings nor times") if sample.others else None
    if sample.share(is_time) >= 0.9 * (1 - sample.share(_is_never)) > 0:
        return Verdict("time", "times, which give the hour and the weekday")
    words = spaced_name(name)
    is_whole = sample.is_whole()
    is_id = is_whole and _ID_NAME.fullmatch(words)
    is_row_number = is_whole and _ROW_NUMBER_NAME.fullmatch(words)
    if may_ignore and (is_id or is_row_number) and sample.is_distinct(0.99, _FEWEST_IDS):
        return Verdict("ignore", "an id that does not repeat")
    if 3 * sample.share(reads_as_sentence) > 1:
        return Verdict("text", "sentences")
    if is_id:
        return Verdict("categorical", "named like an id or a code")
    if not sample.is_numeric():
        return _judge_words(sample, may_ignore)
    nonzero = [number for number in sample.numbers if number]  # 0 often stands for "never".
    if nonzero and _TIME_NAME.fullmatch(words) and all(map(_is_unix_time, nonzero)):
        return Verdict("time", "Unix times, which give the hour and the weekday")
    if nonzero and _TIME_NAME.fullmatch(words) and all(map(_is_compact_date, nonzero)):
        return Verdict("time", "dates, which give the weekday")
    # Where values have types, digits are put in quotes on purpose.
    has_types = not decimal_mark
    is_quoted = has_types and all(type(each) is str and each.isdecimal() for each in present)
    if is_quoted and not _QUANTITY_NAME.search(words):
        return Verdict("categorical", "codes, since they are whole numbers in quotes")
    return Verdict("continuous", "numbers")


def _is_phrase(word: str) -> bool:
    return " " in word or not any(map(str.isdigit, word))


def _judge_words(sample: _Sample, may_ignore: bool) -> Verdict:
    """The verdict on values that are neither numbers, times nor sentences."""
    if may_ignore and sample.is_distinct(0.9, _FEWEST_UNNAMED_IDS):
        if 2 * sample.share(_is_phrase) > 1:
            return Verdict("text", "phrases that hardly repeat")
        return Verdict("ignore", "codes that hardly repeat")
    if sample.codes:
        return Verdict("categorical", "codes, since some start with 0 or + or are very long")
    if sample.numbers:
        return Verdict("categorical", "codes, since many are not numbers")
    return Verdict("categorical", "short values")


def kind_of(name: str, value: Any) -> Kind:
    """The kind that one value has by itself, under that name. The value fits it."""
    if type(value) is float and value % 1 and abs(value) < 1e8:
        return "continuous"  # As `judge` would say, but wide rows have many such values.
    verdict = judge(name, [value])
    kind = verdict.kind if verdict else "categorical"
    is_text = isinstance(value, str)  # A number that is too large is refused as one.
    if kind == "continuous" and is_text and not fits(kind, value):
        return "categorical"
    return kind


def leaving_forms(name: str, kind: Kind, first_value: Any) -> int:
    """The `forms` that an undeclared feature could take, but had better leave to another kind."""
    words = spaced_name(name)
    if kind == "continuous" and _TIME_NAME.fullmatch(words):  # A first 0 may have meant "never".
        return forms.LARGE & ~form_of(first_value)
    if kind == "time":
        return forms.SMALL
    if kind not in ("categorical", "text"):
        return 0
    if type(first_value) is list and len(first_value) == 1:
        first_value = first_value[0]
    form = form_of(first_value)
    leaving = forms.FRACTION | forms.TIME
    is_code = form & forms.NUMBERS or _CODE.fullmatch(str(first_value)) or _ID_NAME.fullmatch(words)
    if not is_code:
        leaving |= forms.WHOLE | forms.LARGE
        if _QUANTITY_NAME.search(words):
            leaving |= forms.DIGITS
        is_named_otherwise = _QUANTITY_NAME.search(words) or _TIME_NAME.fullmatch(words)
        if is_named_otherwise or str(first_value).lower() in PLACEHOLDERS:
            leaving |= forms.WRITTEN
    return leaving & ~form


def kind_of_leaving(name: str, value: Any) -> Kind:
    """The kind that counts a value of a leaving form."""
    form = form_of(value)
    if form & forms.WRITTEN:
        return kind_of(name, value)
    is_a_time = form in (forms.TIME, forms.LARGE) and kind_of(name, value) == "time"
    return "time" if is_a_time else "continuous"
