"""How much a text's words count, and their pieces.

`kernels/rewriting.py` does the same to the rows that are learned and scored. This is for text that
is stored already, or must be read under other settings than the model's.
"""

from typing import NamedTuple

from streamnb.model.words import WHOLE, spaced

PIECE = "~"
"""Starts a token that is a piece of a word. The word's own ends are "<" and ">"."""
PIECE_LENGTH = 4
SHORTEST_CUT = 3
LONGEST_CUT = 40
"""The characters of a word that has pieces. A longer one is a code."""
TRIPLE_BYTES = 9
"""A word of three characters and so many bytes is a piece already, as of Thai."""
PASTED = 4
"""A text with over so many times `max_words` is learned less, the longer it is."""


class TextRules(NamedTuple):
    """The settings that say how a string is counted."""

    max_words: int
    subwords: bool
    markup: bool


def pieces_of(word: str) -> list[str]:
    """The tokens that `subwords` adds for a word.

    >>> pieces_of("cards")
    ['~<car', '~card', '~ards', '~rds>']
    """
    is_triple = len(word) == 3 and len(word.encode()) == TRIPLE_BYTES
    if is_triple or word.startswith(WHOLE) or not SHORTEST_CUT <= len(word) <= LONGEST_CUT:
        return []
    ended = f"<{word}>"
    return [PIECE + ended[i : i + PIECE_LENGTH] for i in range(len(ended) - PIECE_LENGTH + 1)]


def _has_digit(word: str) -> bool:
    return not set(word).isdisjoint("0123456789")


def counted(text: str, rules: TextRules, to_learn: bool = True) -> dict[str, float]:
    """The tokens that a model learns from a string, or else scores, with their counts.

    >>> counted("Log: retry 1, retry 2, retry 3", TextRules(5, subwords=False, markup=True))
    {'log': 1.0, 'retry': 1.0}
    """
    words = spaced(text, rules.markup).split()
    share = 1.0
    if len(words) > rules.max_words:
        share = min(PASTED * rules.max_words / len(words), 1.0) if to_learn else 1.0
        words = [word for word in words if not _has_digit(word)] or words
        words = list(dict.fromkeys(words))[: rules.max_words]
    counts: dict[str, float] = {}
    for word in words:
        pieces = pieces_of(word) if rules.subwords else []
        for token in (word.removeprefix(WHOLE), *pieces):
            counts[token] = counts.get(token, 0.0) + share
    return counts
