"""Finding the words of a text. `words.py` has the rules, and prepares what is not plain."""

import numpy as np

from streamnb.model import words
from streamnb.native.arrays import Array
from streamnb.native.jit import entry, inlined, kernel
from streamnb.native.memory import part

WHOLE = ord(words.WHOLE)
SPACE = ord(" ")

_AT, _COLON, _POINT, _SLASH, _HASH, _W = b"@:./#w"
_LOWER = 0x20
_IN_WORDS = np.array([byte >= WHOLE or chr(byte).isalnum() or byte in b"_" for byte in range(256)])
_MAY_BE_MARKUP = np.array([byte >= WHOLE or byte in b"<&@:." for byte in range(256)])


@inlined
def next_word(text: Array, start: int, stop: int) -> tuple[int, int]:
    """Where the next word starts and ends, without its mark. Both are `stop` if there is none."""
    while start < stop and not _IN_WORDS[text[start]]:
        start += 1
    end = start
    if start < stop and text[start] == WHOLE:
        while end < stop and text[end] != SPACE:
            end += 1
        return start + 1, end
    while end < stop and _IN_WORDS[text[end]]:
        end += 1
    return start, end


@inlined
def _may_start_markup(utf8: Array, i: int) -> bool:
    byte = utf8[i]
    following = utf8[i + 1]
    if byte == _POINT:
        return bool(i > 1 and utf8[i - 1] | _LOWER == _W and utf8[i - 2] | _LOWER == _W)
    if byte == _COLON:
        return bool(following == _SLASH)
    if byte == _AT:
        return bool(i > 0 and _IN_WORDS[utf8[i - 1]])
    return bool(_IN_WORDS[following] or following == _SLASH or following == _HASH)  # noqa: SIM109


@kernel
def is_plain(utf8: Array) -> bool:
    """Whether a text is ASCII without markup or links, so that `next_word` can take it as it is."""
    for i in range(len(utf8)):
        if _MAY_BE_MARKUP[utf8[i]]:
            if utf8[i] >= WHOLE:
                return False
            if i + 1 < len(utf8) and _may_start_markup(utf8, i):
                return False
    return True


@entry
def find_plain(text: Array, offsets: Array, are_plain: Array) -> None:
    """`is_plain` for each string of a column."""
    for i in range(len(are_plain)):
        are_plain[i] = is_plain(part(text, offsets[i], offsets[i + 1]))
