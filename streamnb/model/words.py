"""What counts as a word, and as a sentence.

The kernel splits on ASCII punctuation and lowers ASCII letters. `spaced` does the part that needs
Unicode's tables or a parser, so that the kernel may take every other byte as part of a word.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from streamnb.model.markup import as_shown, hosts_in

# Scripts without spaces, as ranges of code points. These are cut into overlapping pairs.
_PAIRED = (
    (0x1100, 0x11FF),  # Hangul jamo
    (0x3005, 0x3007),  # Ideographic iteration mark, closing mark and zero
    (0x3041, 0x309A),  # Hiragana
    (0x309D, 0x309F),
    (0x30A1, 0x30FA),  # Katakana
    (0x30FC, 0x30FF),
    (0x3131, 0x318E),  # Hangul compatibility jamo
    (0x31F0, 0x31FF),  # Katakana extensions
    (0x3400, 0x4DBF),  # Han, extension A
    (0x4E00, 0x9FFF),  # Han
    (0xAC00, 0xD7A3),  # Hangul syllables
    (0xF900, 0xFAFF),  # Han, compatibility forms
    (0x20000, 0x323AF),  # Han, later extensions
)
# Each character of these says less, so they are cut into triples.
_TRIPLED = (
    (0x0E01, 0x0EFF),  # Thai and Lao
    (0x1000, 0x109F),  # Burmese
    (0x1780, 0x17FF),  # Khmer
)
_EMOJI = (0x231A, 0x23FF), (0x2600, 0x27BF), (0x2B00, 0x2BFF), (0x1F000, 0x1FAFF)
LONGEST_CATEGORY = 80
WHOLE = "\x7f"
"""Marks a word that has punctuation in it, as a host has, and ends at the next space."""


def _any_of(ranges: Iterable[tuple[int, int]]) -> str:
    return "[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges) + "]"


_FLAG = "[\U0001f1e6-\U0001f1ff]{2}"
_UNSPACED = re.compile(
    f"(?P<paired>{_any_of(_PAIRED)}+)|(?P<tripled>{_any_of(_TRIPLED)}+)|{_FLAG}|{_any_of(_EMOJI)}"
)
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
        kept = code if is_word or is_emoji else ord(" ")
        self[code] = kept
        return kept


_WORD_CHARACTERS = _WordCharacters({ord(_JOINER): None})


def normalised(text: str) -> str:
    """The text in one case and one Unicode form, without what cannot be seen."""
    if text.isascii():
        return text.lower()
    if _PAST_LATIN.search(text):
        text = _INVISIBLE.sub("", text)
        # Sorting marks takes the square of their number, so a joiner ends long runs (UAX 15).
        text = _MANY_MARKS.sub(lambda run: run[0] + _JOINER, text)
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _pieces(match: re.Match[str]) -> str:
    """A run of `_UNSPACED` as its pairs or triples. An emoji, or a shorter run, stays whole."""
    run = match[0]
    pieces: Iterable[tuple[str, ...]] = ()
    if match.lastgroup == "paired":
        pieces = zip(run, run[1:], strict=False)  # noqa: RUF007
    elif match.lastgroup == "tripled":
        pieces = zip(run, run[1:], run[2:], strict=False)
    words = " ".join(map("".join, pieces))
    return f" {words or run} "


def _words(normal: str) -> str:
    words = normal.translate(_WORD_CHARACTERS)
    return _UNSPACED.sub(_pieces, words) if _PAST_LATIN.search(words) else words


def spaced(text: str, markup: bool) -> str:
    """The text's case-folded words, with only spaces between them. It is never empty.

    With `markup`, HTML is read as its text, and the host of each link is a word too.
    """
    if not markup:
        return _words(normalised(text)) or " "
    text, links = as_shown(text)
    normal = normalised(text)
    parts = []
    if links:
        linked = dict.fromkeys(host for _, host in hosts_in(normalised(" ".join(links))))
        parts = [WHOLE + host for host in linked]
    start = 0
    for place, host in hosts_in(normal):
        parts += _words(normal[start:place]), WHOLE + host
        start = place
    parts.append(_words(normal[start:]))
    return " ".join(parts) or " "


def tokenize(text: str) -> list[str]:
    """The words of a string. `tokens.py` says how much each counts.

    >>> tokenize("Free STRASSE, straße! 西瓜很甜🍉")
    ['free', 'strasse', 'strasse', '西瓜', '瓜很', '很甜', '🍉']
    >>> tokenize("<p>Mail <b>j</b>o@example.com</p>")
    ['mail', 'jo', 'example.com', 'example', 'com']
    """
    return spaced(text, markup=True).replace(WHOLE, "").split()


def is_word(token: str) -> bool:
    """Whether a token could have come out of a string."""
    return token == token.casefold() and " " not in token.translate(_WORD_CHARACTERS)


def is_sentence(utf8: Sequence[int]) -> bool:
    """Whether a string reads as free text and not as the name of a category.

    It does if it is long, or has four words, or as much in a script without spaces. Kernels
    compile this function too, so it decodes the UTF-8 itself.
    """
    characters = words = unspaced = code = 0
    in_word = False
    for i in range(len(utf8)):
        byte = utf8[i]
        if byte & 0xC0 == 0x80:  # It continues a character.
            code = code << 6 | byte & 0x3F
        elif byte < 0xC0:  # ASCII.
            code = byte & 0x7F
        elif byte < 0xE0:  # The first of two bytes.
            code = byte & 0x1F
        else:
            code = byte & 0x0F
        is_unfinished = i + 1 < len(utf8) and utf8[i + 1] & 0xC0 == 0x80
        if is_unfinished:
            continue
        is_space = code <= 0x20 or code == 0xA0 or code == 0x3000
        characters += 1
        starts_word = not in_word and not is_space
        words += starts_word
        in_word = not is_space
        if code > 0xFF:
            for first, last in _PAIRED:
                if first <= code <= last:
                    unspaced += 2
            for first, last in _TRIPLED:
                if first <= code <= last:
                    unspaced += 1
        if characters > LONGEST_CATEGORY or words >= 4 or unspaced >= 16:
            return True
    return False
