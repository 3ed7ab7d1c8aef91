"""Room for the row at hand. Nothing in it is learned."""

import numpy as np

from streamnb.model.kernels import layout
from streamnb.model.kernels.parts import Lengths
from streamnb.native.simd import for_quads, whole_quads

CELLS_WITH_PIECES = 3
"""For each cell that a text's words could take, as there are fewer pieces than letters."""
_TOKEN_BYTES_PER_CELL = 6


class Scratch:
    """One row of up to this many numbers, categories and words, or a tile of rows."""

    def __init__(self, room: Lengths, cells: int, max_words: int) -> None:
        width = whole_quads(room["class"])
        self.numbers = np.zeros(cells)
        self.lanes = np.zeros(cells, np.int32)
        self.cells = np.zeros(cells, layout.CELL)
        self.spans = np.zeros(cells, layout.SPAN)
        self.vectors = np.zeros(min(cells, room["lane"]), layout.VECTOR)
        self.tokens = np.zeros(_TOKEN_BYTES_PER_CELL * cells, np.uint8)
        """The texts that `rewriting` has written."""
        self.word_hashes = np.zeros(2 * min(cells, max_words) + 1, np.int64)
        self.seen = np.zeros(2 * cells + 1, np.int32)
        """A hash table of the row's new values."""
        self.likelihoods = for_quads(4, width)
        """Two pairs of a log and a factor for each class."""
        owners = min(cells, room["lane"] + room["field"]) + min(cells, room["slot"])
        self.contributions = np.zeros((layout.FIRST_NUMBER + owners, room["class"]))
        """What each part of the row, its *owner*, adds to the scores."""
        self.tile_slots = np.zeros((min(cells, room["field"]), layout.TILE), np.int32)
        self.tile_logs, self.tile_factors = for_quads(2, layout.TILE * width)
