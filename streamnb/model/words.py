"""What counts as a word, and as a sentence.

The kernel splits on ASCII punctuation and lowers ASCII letters. `spaced` does the part that needs
Unicode's tables, so that the kernel may take every other byte as part of a word.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

# Scripts without spaces, as ranges of code points: Chinese, Japanese and Korean...
_PAIRED = (
    *((0x1100, 0x11FF), (0x3005, 0x3007), (0x3041, 0x309A), (0x309D, 0x309F), (0x30A1, 0x30FA)),
    *((0x30FC, 0x30FF), (0x3131, 0x318E), (0x31F0, 0x31FF), (0x3400, 0x4DBF), (0x4E00, 0x9FFF)),
    *((0xAC00, 0xD7A3), (0xF900, 0xFAFF), (0x20000, 0x323AF)),
)
# ...and Thai, Lao, Burmese and Khmer, whose characters say less.
_TRIPLED = (0x0E01, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF)
_EMOJI = (0x231A, 0x23FF), (0x2600, 0x27BF), (0x2B00, 0x2BFF), (0x1F000, 0x1FAFF)
LONGEST_CATEGORY = 80


def _any_of(ranges: Iterable[tuple[int, int]]) -> str:
    return "[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges) + "]"


_FLAG = "[\U0001f1e6-\U0001f1ff]{2}"
_UNSPACED = re.compile(f"({_any_of(_PAIRED)}+)|({_any_of(_TRIPLED)}+)|{_FLAG}|{_any_of(_EMOJI)}")
_INVISIBLE = re.compile(  # Unicode's default ignorable code points, and skin tones.
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U0001f3fb-\U0001f3ff"
    "\U000e0000-\U000e0fff]"
)
_MANY_MARKS = re.compile(r"[\W\uff9e\uff9f]{30}")
_JOINER = "\u034f"
_PAST_LATIN = re.compile("[^\0-\u00ac\u00ae-\u02af]")


class _WordCharacters(dict[int, int | None]):
    """A `str.translate` table that blanks all but letters, digits, their marks and emoji."""

    def __missing__(self, code: int) -> int:
        # Unlike `\w` this keeps marks, without which Hindi or Thai words fall apart.
        is_word = unicodedata.category(chr(code))[0] in "LNM" or code == ord("_")
        is_emoji = any(first <= code <= last for first, last in _EMOJI)
        kept = self[code] = code if is_word or is_emoji else ord(" ")
        return kept


_WORD_CHARACTERS = _WordCharacters({ord(_JOINER): None})


def normalised(text: str) -> str:
    """The text in one case and one Unicode form, without what cannot be seen."""
    if text.isascii():
        return text.lower()
    if _PAST_LATIN.search(text):
        # Sorting marks takes the square of their number, so a joiner ends long runs (UAX 15).
        text = _MANY_MARKS.sub(lambda run: run[0] + _JOINER, _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _pieces(match: re.Match[str]) -> str:
    run = match[0]
    shifted = run, run[1:], run[2:]
    pieces = zip(*shifted[: 1 + match.lastindex], strict=False) if match.lastindex else ()
    return f" {' '.join(map(''.join, pieces)) or run} "


def spaced(text: str) -> str:
    """The text's case-folded words, with only spaces between them."""
    words = normalised(text).translate(_WORD_CHARACTERS)
    return _UNSPACED.sub(_pieces, words) if _PAST_LATIN.search(words) else words


def tokenize(text: str) -> list[str]:
    """The tokens that the model counts for a string.

    >>> tokenize("Free STRASSE, straße! 西瓜很甜🍉")
    ['free', 'strasse', 'strasse', '西瓜', '瓜很', '很甜', '🍉']
    """
    return spaced(text).split()


def is_word(token: str) -> bool:
    """Whether a token could have come out of a string."""
    return token == token.casefold() and " " not in token.translate(_WORD_CHARACTERS)


def is_sentence(utf8: Sequence[int]) -> bool:
    """Whether a string reads as free text and not as the name of a category. Kernels use it too."""
    characters = words = unspaced = code = 0
    in_word = False
    for i in range(len(utf8)):
        byte = utf8[i]
        if byte & 0xC0 == 0x80:
            code = code << 6 | byte & 0x3F
        else:
            code = byte & (0x7F if byte < 0xC0 else 0x1F if byte < 0xE0 else 0x0F)
        if i + 1 < len(utf8) and utf8[i + 1] & 0xC0 == 0x80:
            continue
        is_space = code <= 0x20 or code == 0xA0 or code == 0x3000
        characters += 1
        words += not (in_word or is_space)
        in_word = not is_space
        if code > 0xFF:
            for first, last in _PAIRED:
                unspaced += 2 * (first <= code <= last)
            for first, last in _TRIPLED:
                unspaced += first <= code <= last
        if characters > LONGEST_CATEGORY or words >= 4 or unspaced >= 16:
            return True
    return False
