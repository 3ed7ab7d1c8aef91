"""The kernels' state as Python sees it: it grows on demand, runs rows, and has its fits made."""

import contextlib
import copy
import functools
import math
from collections.abc import Iterator
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.model.arrays import Arrays, copy_in, copy_out, size_in_use, size_of
from streamnb.model.becoming_text import Sentences, next_review
from streamnb.model.kernels.layout import (
    LEARN,
    MOMENT_NAMES,
    NEVER,
    NO_TABLE,
    Scores,
    Table,
    new_scores,
)
from streamnb.model.kernels.loop import NEEDS_FIT, NEEDS_SAMPLE_ROOM, PAUSED, TOO_LARGE, Loop
from streamnb.model.kernels.plain import loop as plain
from streamnb.model.kernels.plain.tiles import run_tiles
from streamnb.model.kernels.state import Size, State, byte_costs
from streamnb.model.kernels.unlearning import unlearn
from streamnb.model.kernels.vocabulary import model_bytes
from streamnb.model.kernels.weighted import loop as weighted
from streamnb.model.schema import Extent, Schema
from streamnb.model.weighted import storing
from streamnb.model.weighted.fitting import fitted
from streamnb.native.arguments import by_address
from streamnb.native.arrays import Array
from streamnb.native.jit import call, specialise

NO_SCORES = new_scores(0, 0)
_NO_TABLE = by_address(NO_TABLE)
_NO_SCORES = by_address(NO_SCORES)
_ROWS_BETWEEN_TILES = 16  # Rows that need care tend to come together.


class TooLarge(InvalidRow):
    """A row's new class or feature would pass `limits.model_bytes`."""

    def __init__(self, size: int, limit: int) -> None:
        super().__init__(
            f"a new class or feature would make the model {size:,} bytes, past the limit of"
            f" {limit:,}; raise limits.model_bytes if that is intended"
        )


class Direct:
    """A state, with the kernels' arguments laid out when first needed, for calls of one row."""

    def __init__(self, state: State, schema: Schema) -> None:
        self.state = state
        self._options = schema.options
        self.has_vectors = schema.has_vectors()
        self._out = new_scores(1, state.room.classes, state.room.fields + 1)
        # What `score` has written. Memory views are quicker to read than arrays.
        self.values = self._out.values[0].data
        self.choice = self._out.choices.data
        self.unseen = self._out.unseen
        self.notes = state.scalars["notes"].data
        self.rows = state.scalars["rows"].data
        self.pause_at = state.scalars["pause_at"].data
        self.slots = state.scalars["slots"].data

    @functools.cached_property
    def address(self) -> Any:
        """What a kernel takes for the state."""
        return by_address(self.state)

    @functools.cached_property
    def loop(self) -> Loop:
        """The compiled loop for the model's settings."""
        options = self._options
        loop = weighted.loop if options.weighted else plain.loop_for(options, self.has_vectors)
        return specialise(loop, self.address, _NO_TABLE, _NO_SCORES, 0, 0, bytearray(), 0)

    @functools.cached_property
    def score(self) -> Any:
        """The loop for one record and its steps."""
        return functools.partial(self.loop, self.address, _NO_TABLE, by_address(self._out), 0, 1)

    @functools.cached_property
    def learn(self) -> Any:
        """The loop for any number of records and their steps, with no scores."""
        return functools.partial(self.loop, self.address, _NO_TABLE, _NO_SCORES, 0, NEVER)


class Statistics:
    """Growing builds a new state and then puts it in place, so that it happens whole or not.

    It starts with the arrays, if there are any, and with room for `more`.
    """

    def __init__(self, schema: Schema, arrays: Arrays | None, more: Size) -> None:
        self.schema = schema
        self._byte_costs = byte_costs(schema.options)
        self.direct = Direct(self._allocated(arrays, more), schema)
        self._sentences = Sentences(self.state.vocabulary)

    @property
    def state(self) -> State:
        """The present one. Growing and fitting replace it."""
        return self.direct.state

    def arrays(self) -> Arrays:
        """Copies of all that was learned."""
        self.fit_if_due()
        return copy_out(self.state, self.schema.options)

    def scalar(self, name: str) -> int:
        """One of the whole numbers of `layout.SCALARS`."""
        return int(self.direct.state.scalars[name][0])

    def extent(self) -> Extent:
        """How much of the schema has been learned."""
        return Extent(*map(self.scalar, Extent._fields))

    def size_in_bytes(self, more_text: int = 0) -> int:
        """With all of the schema, and at worst with the values that some more text could bring."""
        slots = self.scalar("live_slots") + more_text
        text = self.scalar("live_bytes") + more_text
        return model_bytes(self._byte_costs, *self.schema.extent(), slots, text)

    def class_weights(self) -> Array:
        """In the units that rows were given in."""
        weights: Array = self.state.classes.weights[: len(self.schema.labels)]
        return weights / float(self.state.scalars["scale"][0])

    def shares_of_rows(self) -> dict[str, list[float]]:
        """For each lane and each field, how many values a row has had."""
        state = self.state
        weight = state.classes.weights.sum() or 1.0
        moments = state.gaussians.copy_out(size_in_use(state).by_axis())["moments"]
        lanes = moments[:, :, MOMENT_NAMES.index("n")].sum(axis=1)
        fields = state.counts.totals.sum(axis=1)
        return {"lane": (lanes / weight).tolist(), "field": (fields / weight).tolist()}

    @contextlib.contextmanager
    def all_or_nothing(self, rows: int, text_bytes: int) -> Iterator[None]:
        """For learning rows whose classes and features the schema has.

        Whether those pass the limit can depend on the rows before them, so in doubt the rows go
        into a copy.
        """
        before = self.direct
        if self.schema.extent() != self.extent():
            self._make_room_for_schema(rows, text_bytes)
        try:
            yield
        except TooLarge:
            self.direct = before
            raise

    def _make_room_for_schema(self, rows: int, text_bytes: int) -> None:
        options = self.schema.options
        extent = self.schema.extent()
        limit = options.limits.model_bytes
        may_fade = options.half_life and rows > 1
        least = model_bytes(self._byte_costs, *extent, 0, 0) if may_fade else self.size_in_bytes()
        if least > limit:
            raise TooLarge(least, limit)
        if any(self.schema.field_may_become_text):  # Categories may be split into words on the way.
            text_bytes += self.scalar("live_bytes")
        is_in_doubt = rows > 1 and self.size_in_bytes(text_bytes) > limit
        room = self.state.room
        needs_other_loop = self.schema.has_vectors() and not self.direct.has_vectors
        if (
            is_in_doubt
            or needs_other_loop
            or extent.lanes > room.lanes
            or extent.fields > room.fields
        ):
            self.make_room(Size())
        self._describe_schema(self.state)
        self.schedule_review()

    def run(self, table: Table, records: bytearray, rows: range, steps: int, out: Scores) -> int:
        """Take some rows of the records, or else of the table, through the loop.

        Gives the row that it came to, which is short of the last if a review has found something.
        """
        has_tiles = not records and not self.schema.options.weighted
        table_at = _NO_TABLE if records else by_address(table)
        out_at = _NO_SCORES if out is NO_SCORES else by_address(out)
        start = rows.start
        stretch = _ROWS_BETWEEN_TILES if has_tiles else rows.stop
        while start < rows.stop:
            arguments = self.direct.address, table_at, out_at
            if has_tiles:
                tiled = self._run_tiles(arguments, range(start, rows.stop), steps)
                stretch = _ROWS_BETWEEN_TILES if tiled > stretch else 2 * stretch
                start += tiled
                if start == rows.stop:
                    break
            stop = min(start + stretch, rows.stop)
            # Records are found from the first one on. Those that are learned are skipped.
            result = self.direct.loop(*arguments, 0 if records else start, stop, records, steps)
            start = max(start, self.scalar("row"))
            if result == TOO_LARGE:
                raise TooLarge(self.scalar("need_bytes"), self.scalar("max_bytes"))
            if result == PAUSED:
                if self.review():
                    break
            elif result < 0:
                self.attend_to(result)
                table.known.fill(0)  # Growing may renumber the slots.
        self.fit_if_due()
        return start

    def _run_tiles(self, arguments: tuple[Any, ...], rows: range, steps: int) -> int:
        """Gives how many rows they took. They bring no new value, so most can pass a review."""
        stop = rows.stop
        may_pass = not steps & LEARN or not self._may_have_sentences()
        if not may_pass:
            stop = min(stop, rows.start + self.scalar("pause_at") - self.scalar("rows"))
        done = call(run_tiles, *arguments, rows.start, stop, steps) - rows.start
        if may_pass and self.is_review_due():
            self.schedule_review()
        return done

    def is_review_due(self) -> bool:
        """Whether it is time to see if some category should become text."""
        direct = self.direct
        return direct.rows[0] >= direct.pause_at[0]

    def review(self) -> set[int]:
        """The fields that should become text now. If there are none, the loop may go on."""
        if not self.is_review_due():
            return set()
        if self._may_have_sentences():
            candidates = self.schema.field_may_become_text
            fields = self._sentences.fields_to_become_text(self.state, candidates)
            if fields:
                return fields
        self.schedule_review()
        return set()

    def schedule_review(self) -> None:
        """Have the loop pause for the next one."""
        direct = self.direct
        direct.pause_at[0] = self._next_pause(direct.rows[0])

    def _next_pause(self, rows: int) -> int:
        return next_review(rows) if 1 in self.schema.field_may_become_text else NEVER

    def _may_have_sentences(self) -> bool:
        direct = self.direct
        if self._sentences.vocabulary is not direct.state.vocabulary:
            self._sentences = Sentences(direct.state.vocabulary)
        return self._sentences.may_be_among(direct.slots[0])

    def unlearn(self, record: bytes, age: int) -> tuple[int, int]:
        """Gives what the kernel `unlearn` does."""
        self.fit_if_due()
        self._grow_scratch(2 * len(record))
        return call(unlearn, self.direct.address, record, age)

    def attend_to(self, need: int) -> None:
        """Make the fit, or the room, that the loop stopped for."""
        if need == NEEDS_FIT:
            self.fit()
        elif need == NEEDS_SAMPLE_ROOM:
            old = self.direct
            state = copy.copy(old.state)
            storing.set_sample(state, storing.live_sample(state))
            self._replace(old, state)
        elif not self._grow_scratch(self.scalar("need_cells")):
            classes = self.scalar("need_classes")
            self.make_room(
                Size(classes, 0, 0, self.scalar("need_slots"), self.scalar("need_bytes"))
            )

    def fit(self, is_forced: bool = False) -> None:
        """The new weights take effect whole, or after an interrupt the fit is still due."""
        old = self.direct
        self._replace(old, fitted(old.state, is_forced))

    def fit_if_due(self) -> None:
        """A fit belongs right after the row that called for it, so all else must wait for it."""
        change = self.direct.state.sample.change[0]
        if change and change >= max(self.scalar("classes"), 1):
            self.fit()

    def set_weighted_parts(self, arrays: Arrays) -> None:
        """Replace the sample, the weights and what is recent."""
        state = copy.copy(self.state)
        storing.copy_in(state, arrays)
        self._replace(self.direct, state)

    def make_room(self, more: Size) -> None:
        """Grow to hold the schema's features, that many classes, and that many more values."""
        self.fit_if_due()
        old = self.direct
        arrays = self.arrays() if self.scalar("classes") else None
        self._replace(old, self._allocated(arrays, more))

    def _replace(self, old: Direct, state: State) -> None:
        new = Direct(state, self.schema)
        if self.direct is old:  # A signal handler that saves may have grown it, and learned on.
            self.direct = new

    def _grow_scratch(self, cells: int) -> bool:
        """Gives False if it has room for them already."""
        old = self.direct
        if cells <= len(old.state.scratch.cells):
            return False
        state = copy.copy(old.state)
        state.make_scratch(2 * cells)
        self._replace(old, state)
        return True

    def _allocated(self, arrays: Arrays | None, more: Size) -> State:
        options = self.schema.options
        state = State(self._room_for(size_of(arrays) if arrays else Size(), more), options)
        self._describe_schema(state)
        if arrays:
            copy_in(state, options, arrays)
        elif options.weighted:
            storing.copy_in(state, storing.blank({}))
        state.scalars["pause_at"] = self._next_pause(int(state.scalars["rows"][0]))
        return state

    def _room_for(self, has: Size, more: Size) -> Size:
        limit = self.schema.options.limits.model_bytes
        classes, lanes, fields = self.schema.extent()
        slots = has.slots + more.slots
        text = has.text + more.text
        if model_bytes(self._byte_costs, classes, lanes, fields, slots, text) > limit:
            classes = max(has.classes, more.classes)  # Those that are yet to come may be refused.
        most_slots = limit // model_bytes(self._byte_costs, classes, 0, 0, 1, 0)
        return Size(
            classes=classes + classes // 4,  # Spare ones cost a column of every count.
            lanes=lanes + lanes // 2,
            fields=fields + fields // 2,
            slots=min(2 * slots, max(slots + slots // 8, most_slots)) + 256,
            text=2 * text + 4096,
        )

    def _describe_schema(self, state: State) -> None:
        """Fill in what the settings say of the classes and features that are yet to be learned."""
        schema = self.schema
        new_fields = slice(state.scalars["fields"][0], len(schema.fields))
        state.vocabulary.fields["is_text"][new_fields] = schema.field_is_text[new_fields]
        is_undeclared = state.vocabulary.fields["is_undeclared"]
        is_undeclared[new_fields] = schema.field_may_become_text[new_fields]
        if schema.options.weighted:
            storing.set_seeds(state, schema.lanes, schema.fields)
        if schema.options.priors or schema.options.costs:
            names = list(schema.classes)[: state.room.classes]
            for c in range(state.scalars["classes"][0], len(names)):
                self._describe_class(state, names[: c + 1])

    def _describe_class(self, state: State, names: list[str]) -> None:
        """The prior of the last of these classes, and the costs between it and the others."""
        options = self.schema.options
        number = self.schema.classes
        name = names[-1]
        c = number[name]
        if options.priors:
            state.classes.priors[c] = options.priors[name] / math.fsum(options.priors.values())
        if not options.costs:
            return
        costs = state.classes.costs
        costs[c, :] = costs[:, c] = 1
        costs[c, c] = 0
        for truth in options.costs.keys() & names:
            answers = names if truth == name else [name]
            for answer in options.costs[truth].keys() & answers:
                costs[number[answer], number[truth]] = options.costs[truth][answer]
