"""Writing out the tokens of a text that is long, or whose words have pieces. See `tokens.py`."""

from streamnb.model.kernels.scratch import Scratch
from streamnb.model.kernels.splitting import SPACE, WHOLE, next_word
from streamnb.model.kernels.vocabulary import AS_WORD, digest
from streamnb.model.tokens import (
    LONGEST_CUT,
    PASTED,
    PIECE,
    PIECE_LENGTH,
    SHORTEST_CUT,
    TRIPLE_BYTES,
)
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, int64, kernel
from streamnb.native.memory import part

_PIECE = ord(PIECE)
_ZERO, _WORD_START, _WORD_END = b"0<>"


@inlined
def needs_rewriting(s: Record, size: int) -> bool:
    """Whether a text of so many bytes may. A word takes a letter and a space."""
    return bool(s.subwords or size > 2 * s.max_words)


@inlined
def _has_digit(word: Array) -> bool:
    found = False
    for byte in word:
        found |= _ZERO <= byte <= _ZERO + 9
    return found


@inlined
def _census(text: Array) -> tuple[int, bool]:
    """How many words it has, and whether any is without a digit."""
    words = 0
    has_real_word = False
    start, end = next_word(text, 0, len(text))
    while start < end:
        words += 1
        has_real_word = has_real_word or not _has_digit(part(text, start, end))
        start, end = next_word(text, end, len(text))
    return words, has_real_word


@inlined
def _is_first_time(hashes: Array, salt: int, word: Array) -> bool:
    """It also notes the word in that hash table, which has a free place."""
    key = int64(digest(salt, word, 0, len(word), AS_WORD)) & (2**62 - 1) | 1
    at = (key >> 8) % len(hashes)
    while hashes[at] and hashes[at] != key:
        at = (at + 1) % len(hashes)
    is_first_time = not hashes[at]
    hashes[at] = key
    return is_first_time


@inlined
def _put(out: Array, at: int, byte: int) -> int:
    out[at] = byte
    return at + 1


@inlined
def _put_all(out: Array, at: int, text: Array) -> int:
    for i in range(len(text)):
        out[at + i] = text[i]
    return at + len(text)


@inlined
def _continues(byte: int) -> bool:
    """Whether a byte of UTF-8 is not its character's first."""
    return byte & 0xC0 == 0x80


@inlined
def _skip(word: Array, at: int, characters: int) -> int:
    """The place that many characters on, or the word's end."""
    while characters and at < len(word):
        at += 1
        characters -= at == len(word) or not _continues(word[at])
    return at


@inlined
def _put_pieces(out: Array, at: int, word: Array) -> int:
    characters = 0
    for byte in word:
        characters += not _continues(byte)
    is_triple = characters == 3 and len(word) == TRIPLE_BYTES
    if is_triple or not SHORTEST_CUT <= characters <= LONGEST_CUT:
        return at
    start = int64(0)
    last = characters + 2 - PIECE_LENGTH
    for piece in range(last + 1):
        at = _put(out, _put(out, at, WHOLE), _PIECE)
        if piece == 0:
            at = _put(out, at, _WORD_START)
        stop = _skip(word, start, PIECE_LENGTH - (piece == 0))
        at = _put_all(out, at, part(word, start, stop))
        if piece == last:
            at = _put(out, at, _WORD_END)
        at = _put(out, at, SPACE)
        if piece:
            start = _skip(word, start, int64(1))
    return at


@kernel
def rewrite(scratch: Scratch, s: Record, text: Array) -> float:
    """Add a text's tokens to `scratch.tokens`, and give how much each is learned."""
    words, has_real_word = _census(text)
    is_long = words > s.max_words
    left = min(words, s.max_words)
    hashes = part(scratch.word_hashes, 0, 2 * left + 1 if is_long else 0)
    hashes.fill(0)
    at = s.token_bytes
    end = int64(0)
    while left:
        start, end = next_word(text, end, len(text))
        word = part(text, start, end)
        if not len(word):
            break
        if is_long and has_real_word and _has_digit(word):
            continue
        if is_long and not _is_first_time(hashes, s.salt, word):
            continue
        left -= 1
        is_whole = start > 0 and text[start - 1] == WHOLE
        if is_whole:
            at = _put(scratch.tokens, at, WHOLE)
        at = _put(scratch.tokens, _put_all(scratch.tokens, at, word), SPACE)
        if s.subwords and not is_whole:
            at = _put_pieces(scratch.tokens, at, word)
    s.token_bytes = at
    return min(PASTED * s.max_words / max(words, 1), 1.0)
