"""Choosing a fit's inputs within the room for weights, and numbering them."""

import itertools

import numpy as np

from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.binning import COARSE_BINS
from streamnb.model.kernels.weighted.parts import Sample, Weights
from streamnb.model.weighted import coverage, recency
from streamnb.model.weighted.drawing import Drawing
from streamnb.model.weighted.storing import item_counts
from streamnb.native.arrays import Array
from streamnb.native.simd import whole_quads

KINDS = "bias", "level", "recent", "linked", "category", "word", "fine", "coarse"
"""In the order of their numbers. Those up to "linked" reach the hidden layer. The coarse bins are
folded into the fine ones when the fit ends."""

_FEWEST_BINS = 32
_MOST_BINS = 128
_ROWS_PER_BIN = 24
_ALL_BINS = 2**17
"""Times the classes. More would not stay in the processor's cache."""
_FEWEST_USES_TO_LINK = 8
_COMMON_ID = 1 / 200
"""Of the rows. A rarer id would get a score for its bursts, which are over."""
_MOST_CHECKED_LANES = 64


def hidden_units(classes: int) -> int:
    """How many a fit gives its hidden layer."""
    return 32 if classes <= 2 else 64


class Inputs:
    """Which numbers, values and recent counts get inputs."""

    def __init__(self, state: State, sample: Sample, drawing: Drawing) -> None:
        s = state.scalars[0]
        classes = len(sample.floors)
        rows = drawing.class_rows.sum()
        is_drawn = np.zeros(len(sample.labels), bool)
        is_drawn[drawing.entries] = True
        self.lane_uses = _uses(sample.lanes, sample.number_ends, is_drawn, s["lanes"])
        self.slot_uses = _uses(sample.slots, sample.value_ends, is_drawn, s["slots"])
        slot_fields = state.vocabulary.values["field"][: s["slots"]]
        self.slot_uses[slot_fields < 0] = 0
        self.lanes = np.flatnonzero(self.lane_uses > 1)
        self.recent_fields = recency.id_fields(state, sample)
        self.used_slots = np.flatnonzero(self.slot_uses)

        fields = slot_fields[self.used_slots]
        is_word = state.vocabulary.fields["is_text"][fields] > 0
        is_rare_id = np.isin(fields, self.recent_fields)
        is_rare_id &= self.slot_uses[self.used_slots] < _COMMON_ID * rows
        words = self.used_slots[is_word]
        categories = self.used_slots[~is_word & ~is_rare_id]
        self.items_per_row = (
            self.lane_uses.sum() + self.slot_uses[categories].sum()
        ) / is_drawn.sum()

        # A quarter of the reserved bytes, in thirds for the bins, the links and the values.
        third = int(s["reserved_bytes"]) // 12
        input_bytes = 8 * (classes + 3)
        bins = min(max(rows // _ROWS_PER_BIN, _FEWEST_BINS), _MOST_BINS)
        bins = min(bins, min(third // input_bytes, _ALL_BINS // classes) // max(len(self.lanes), 1))
        least_uses = _least_uses(self.slot_uses[self.used_slots], third // input_bytes)
        self.words = words[self.slot_uses[words] >= least_uses]
        categories = categories[self.slot_uses[categories] >= least_uses]
        self.misrepresented_fields = np.zeros(0, int)
        if coverage.is_partial(state, sample):
            self.misrepresented_fields = coverage.misrepresented_fields(state, sample, categories)
            categories = categories[~np.isin(slot_fields[categories], self.misrepresented_fields)]
            checked = self.lanes[:_MOST_CHECKED_LANES].tolist()
            is_off = [coverage.is_misrepresented_number(state, sample, lane) for lane in checked]
            self.lanes = np.setdiff1d(self.lanes, list(itertools.compress(checked, is_off)))
        self.bins = np.minimum(self.lane_uses[self.lanes], max(int(bins), 1))

        units = hidden_units(classes)
        links_left = third // (8 * units) - classes - len(self.lanes) - len(self.recent_fields)
        uses = self.slot_uses[categories]
        is_linked = uses >= max(_least_uses(uses, max(links_left, 0)), _FEWEST_USES_TO_LINK)
        self.linked = categories[is_linked]
        self.categories = categories[~is_linked]
        has_hidden_layer = links_left > 0 and len(self.lanes) + len(self.linked) > 0
        self.units = units if has_hidden_layer else 0
        self._number()

    def _number(self) -> None:
        counts = {
            "bias": 1,
            "level": len(self.lanes),
            "recent": len(self.recent_fields),
            "linked": len(self.linked),
            "category": len(self.categories),
            "word": len(self.words),
            "fine": int(self.bins.sum()),
            "coarse": COARSE_BINS * len(self.lanes),
        }
        bounds = itertools.pairwise([0, *itertools.accumulate(counts[kind] for kind in KINDS)])
        self.of_kind = {kind: range(*each) for kind, each in zip(KINDS, bounds, strict=True)}
        """The inputs' numbers."""

    def room(self, lengths: dict[str, int]) -> dict[str, int]:
        """The lengths of a draft's axes, in a model whose axes have these."""
        return lengths | {
            "class": whole_quads(lengths["class"]),
            "input": self.of_kind["coarse"].stop,
            "linked": self.of_kind["linked"].stop if self.units else 0,
            "unit": self.units,
        }

    def draft(self, lengths: dict[str, int]) -> Weights:
        """Weights that have these inputs, and have learned nothing."""
        draft = Weights(self.room(lengths))
        for inputs, owners, kind in (
            (draft.level_inputs, self.lanes, "level"),
            (draft.recent_inputs, self.recent_fields, "recent"),
            (draft.value_inputs, self.linked, "linked"),
            (draft.value_inputs, self.categories, "category"),
            (draft.value_inputs, self.words, "word"),
        ):
            inputs[owners] = self.of_kind[kind].start + np.arange(len(owners))
        draft.bins[self.lanes] = self.bins
        draft.first_bins[self.lanes] = self.of_kind["fine"].start + np.cumsum(self.bins) - self.bins
        return draft


def _uses(places: Array, ends: Array, is_drawn: Array, length: int) -> Array:
    """In how many drawn rows each lane, or each slot, is."""
    drawn_places = places[np.repeat(is_drawn, item_counts(ends))]
    return np.bincount(drawn_places + 1, minlength=length + 1)[1:]


def _least_uses(uses: Array, most: int) -> int:
    """The fewest uses that at most so many values have. Ties all go, whatever their order."""
    if len(uses) <= most:
        return 0
    return int(np.partition(uses, -most - 1)[-most - 1]) + 1
