"""Turning an undeclared category into text, once over a third of its values are sentences.

That is reviewed when the model has learned certain numbers of rows, so it comes at the same row
however the rows were batched.
"""

import numpy as np

from streamnb.model.arrays import Arrays, size_of
from streamnb.model.kernels.bulk import find_sentences
from streamnb.model.kernels.state import State, byte_costs, reserved_bytes
from streamnb.model.kernels.vocabulary import Vocabulary, model_bytes
from streamnb.model.options import Options
from streamnb.model.resplitting import resplit, values_of
from streamnb.model.tokens import counted
from streamnb.model.weighted import changes
from streamnb.native.arguments import by_address
from streamnb.native.jit import call

_MOST_ROWS_BETWEEN = 4096
_REVIEWS_PER_DOUBLING = 8
_SHORTEST_SENTENCE = len("a b c d")


def next_review(rows: int) -> int:
    """The next number of rows at which there is one: at first each, and then ever fewer."""
    stride = (1 << rows.bit_length()) // (2 * _REVIEWS_PER_DOUBLING)
    stride = min(max(stride, 1), _MOST_ROWS_BETWEEN)
    return rows + stride - rows % stride


class Sentences:
    """The slots of one vocabulary whose values are sentences. Each is looked at once."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._slots = np.zeros(0, np.int64)
        self._looked_at = 0

    def may_be_among(self, slots: int) -> bool:
        """False if a review of that many slots would find nothing."""
        return len(self._slots) > 0 or slots > self._looked_at

    def fields_to_become_text(self, state: State, may_become_text: bytearray) -> set[int]:
        """Of the fields that are flagged, those with enough sentences."""
        is_candidate = np.frombuffer(may_become_text + b"\0", bool)  # The last is for field -1.
        self._look_at_new_slots(state, is_candidate)
        if not len(self._slots):
            return set()
        fields = self.vocabulary.values["field"][self._slots]
        slots = self._slots[is_candidate[fields]]
        if not len(slots):
            return set()
        classes = state.scalars["classes"][0]
        weights = state.counts.by_value[slots, :classes].sum(axis=1)
        sentences = np.bincount(fields[is_candidate[fields]], weights)
        found = np.flatnonzero(sentences)
        totals = state.counts.totals[found, :classes].sum(axis=1)
        # With a margin, as the order of summing must not decide at exactly a third.
        return set(found[3 * sentences[found] > totals * (1 + 1e-9)].tolist())

    def _look_at_new_slots(self, state: State, is_candidate: np.ndarray) -> None:
        start = self._looked_at
        stop = int(state.scalars["slots"][0])
        values = self.vocabulary.values[start:stop]
        is_wanted = is_candidate[values["field"]] & (values["length"] >= _SHORTEST_SENTENCE)
        slots = start + np.flatnonzero(is_wanted)
        if len(slots):
            are_sentences = np.zeros(len(slots), bool)
            call(find_sentences, by_address(self.vocabulary), slots, are_sentences)
            if are_sentences.any():
                self._slots = np.union1d(self._slots, slots[are_sentences])
        self._looked_at = stop


def with_text(arrays: Arrays, options: Options, fields: set[int]) -> Arrays:
    """The arrays with the fields' categories split into words, within the limits."""
    room = options.limits.model_bytes - reserved_bytes(options)
    costs = byte_costs(options)
    size = size_of(arrays)

    def fits(new: int, slots: int, text: int) -> bool:
        needed = model_bytes(costs, size.classes, size.lanes, size.fields, slots, text)
        return new <= options.limits.values and needed <= room

    changed = np.array(sorted(fields), np.intp)
    if options.text_model == "bernoulli":
        arrays["documents"][changed] = arrays["totals"][changed]
    rules = options.text_rules
    words = {slot: counted(value, rules) for slot, value in values_of(arrays, changed).items()}
    arrays, links = resplit(arrays, words, fits)
    return changes.with_values_split(arrays, links, changed) if options.weighted else arrays
