"""Kernels that work on whole arrays: for loading, growing, merging, checking and gathering."""

from typing import Any

import numpy as np

from streamnb.model import forms, times, words
from streamnb.model.kernels.fading import rescale
from streamnb.model.kernels.layout import BERNOULLI
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.bernoulli import list_if_heavy
from streamnb.model.kernels.vocabulary import AS_IS, Vocabulary, find, insert, key_of
from streamnb.native.arrays import Array
from streamnb.native.jit import entry, inlined, kernel
from streamnb.native.memory import load, part, prefetch

parts_of_text = inlined(times.parts_of_text)
parts_of_unix_time = inlined(times.parts_of_unix_time)
form_of_number = inlined(forms.form_of_number)
_form_of_text = inlined(forms.form_of_text)
_has_digit = kernel(forms.has_digit)
_is_sentence = kernel(words.is_sentence)


_NINE = ord("9")


@kernel
def _form_of_string(utf8: Any) -> int:
    """`values.form_of` for a string, but for `WRITTEN` and `SMALL`."""
    _, weekday = parts_of_text(utf8)
    return _form_of_text(utf8) if weekday == times.NONE else forms.TIME


@inlined
def has_form(utf8: Any, wanted: int) -> bool:
    """Whether a string has one of these forms."""
    starts_like_a_number = len(utf8) and utf8[0] <= _NINE  # Most categories do not.
    form = _form_of_string(utf8) if starts_like_a_number else forms.OTHER
    if form == forms.OTHER and wanted & forms.WRITTEN and _has_digit(utf8):
        return True
    return bool(form & wanted)


@entry
def any_has_form(text: Array, offsets: Array, wanted: int) -> bool:
    """Whether any of a column's strings has one of these forms, which do not include OTHER."""
    for i in range(len(offsets) - 1):
        utf8 = part(text, offsets[i], offsets[i + 1])
        if has_form(utf8, wanted):
            return True
    return False


@entry
def absorb(state: State, text: Array, lengths: Array, fields: Array, slots: Array) -> None:
    """Find or insert each of a run of values, and write its slot to `slots`."""
    s = state.scalars[0]
    v = state.vocabulary
    start = 0
    for i in range(len(fields)):
        key = key_of(s.salt, fields[i], text, start, start + lengths[i], AS_IS)
        slot = find(v, fields[i], text, key)
        slots[i] = slot = slot if slot >= 0 else insert(v, s, fields[i], text, key)
        start += lengths[i]
        if s.text_model == BERNOULLI and v.fields[fields[i]].is_text:
            for label in range(s.classes):
                list_if_heavy(state, s, slot, label)


@entry
def multiply_weights(state: State, factor: float) -> None:
    """Scale all statistics, and work out the totals afresh."""
    s = state.scalars[0]
    s.moments_version += 1
    rescale(state, s, factor, 0.0)


@entry
def find_sentences(vocabulary: Vocabulary, slots: Array, are_sentences: Array) -> None:
    """Say for each of some slots whether its value reads as a sentence."""
    for i in range(len(slots)):
        value = vocabulary.values[slots[i]]
        utf8 = part(vocabulary.text, value.start, value.start + value.length)
        unusual_bytes = 0
        for byte in utf8:
            unusual_bytes += not 0x20 < byte < 0x80
        # Most values are short ASCII with hardly a space, which is quicker to see.
        may_be_one = unusual_bytes >= 3 or len(utf8) > words.LONGEST_CATEGORY
        are_sentences[i] = may_be_one and _is_sentence(utf8)


@entry
def any_beyond(numbers: Array, limit: float) -> bool:
    """Whether any number is larger in size than the limit. NaN is not."""
    found = 0
    length = len(numbers) // 4
    for i in range(length):  # Memory serves four streams faster than one.
        for stream in range(4):
            found += abs(numbers[stream * length + i]) > limit
    for i in range(4 * length, len(numbers)):
        found += abs(numbers[i]) > limit
    return found > 0


@entry
def gather(columns: Array, start: int, matrix: Array) -> None:
    """Fill a matrix from the columns at these addresses, a cache line's width at a time."""
    for left in range(0, len(columns), 8):
        right = min(left + 8, len(columns))
        for row in range(len(matrix)):
            offset = 8 * (start + row)
            if right + (row & 7) < len(columns):
                prefetch(columns[right + (row & 7)] + offset)
            for i in range(left, right):
                matrix[row, i] = load(columns[i] + offset, np.float64)


@entry
def split_times(text: Array, offsets: Array, numbers: Array, parts: Array) -> bool:
    """Fill in each string's, or else each number's, hour and weekday. False if one is no time."""
    for i in range(parts.shape[1]):
        if len(offsets):
            is_missing = offsets[i] == offsets[i + 1]
            parts[0, i], parts[1, i] = parts_of_text(part(text, offsets[i], offsets[i + 1]))
        else:
            is_missing = numbers[i] != numbers[i]
            parts[0, i], parts[1, i] = parts_of_unix_time(numbers[i])
        if parts[1, i] == times.NONE and not is_missing:
            return False
    return True
