"""The kernels' state as Python sees it: it grows on demand and runs rows."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamnb.errors import InvalidRow
from streamnb.model.arrays import Arrays, copy_in, copy_out, size_of
from streamnb.model.kernels.layout import BERNOULLI, NO_TABLE, Scores, Table, new_scores
from streamnb.model.kernels.loop import BECOMES_TEXT, NEEDS_FIT, NEEDS_SAMPLE_ROOM, TOO_LARGE, Loop
from streamnb.model.kernels.plain import loop as plain
from streamnb.model.kernels.plain.tiles import run_tiles
from streamnb.model.kernels.state import Size, State, reserved_bytes
from streamnb.model.kernels.unlearning import unlearn
from streamnb.model.kernels.vocabulary import model_bytes
from streamnb.model.kernels.weighted import loop as weighted
from streamnb.model.resplitting import resplit, values_of
from streamnb.model.schema import Mark, Schema
from streamnb.model.weighted import changes, storing
from streamnb.model.weighted.fitting import fitted
from streamnb.model.words import tokenize
from streamnb.native.arguments import by_address
from streamnb.native.arrays import Array
from streamnb.native.jit import call, specialise

NO_SCORES = new_scores(0, 0)
_NO_TABLE, _NO_SCORES = by_address(NO_TABLE), by_address(NO_SCORES)
_ROWS_BETWEEN_TILES = 16  # Rows that need care tend to come together.


class TooLarge(InvalidRow):
    def __init__(self, size: int, limit: int) -> None:
        super().__init__(
            f"a new class or feature would make the model {size:,} bytes, past the limit of"
            f" {limit:,}; raise limits.model_bytes if that is intended"
        )


class BecomesText(Exception):
    """The loop has stopped before a row that makes some categorical fields text."""

    def __init__(self, row: int) -> None:
        self.row = row


class _Direct:
    """A state, with the kernels' arguments laid out when first needed, for calls of one row."""

    def __init__(self, state: State) -> None:
        self.state = state
        out = new_scores(1, len(state.class_weights), len(state.vocabulary.fields) + 1)
        self.values, self.choice, self.unseen = out.values[0].data, out.choices.data, out.unseen
        self.notes, self._out = state.scalars["notes"].data, out

    @functools.cached_property
    def address(self) -> Any:
        return by_address(self.state)

    @functools.cached_property
    def loop(self) -> Loop:
        s = self.state.scalars[0]
        is_basic = not s["half_life"] and s["text_model"] != BERNOULLI
        loop = weighted.loop if s["weighted"] else plain.basic_loop if is_basic else plain.loop
        return specialise(loop, self.address, _NO_TABLE, _NO_SCORES, 0, 0, bytearray(), 0)

    @functools.cached_property
    def score(self) -> Any:
        return functools.partial(self.loop, self.address, _NO_TABLE, by_address(self._out), 0, 1)

    @functools.cached_property
    def learn(self) -> Any:
        return functools.partial(self.loop, self.address, _NO_TABLE, _NO_SCORES, 0, 2**62)


class Statistics:
    """Growing builds a new state and then puts it in place, so that it happens whole or not."""

    def __init__(self, schema: Schema, arrays: Arrays | None, more: Size) -> None:
        self.schema = schema
        self.direct = _Direct(self._allocated(arrays, more))

    @property
    def state(self) -> State:
        return self.direct.state

    def arrays(self) -> Arrays:
        self.fit_if_due()
        return copy_out(self.state)

    def scalar(self, name: str) -> int:
        return int(self.state.scalars[name][0])

    def mark(self) -> Mark:
        return Mark(*map(self.scalar, Mark._fields))

    def size_in_bytes(self, more_text: int = 0) -> int:
        """With all of the schema, and at worst with the values that some more text could bring."""
        values = (self.scalar(name) + more_text for name in ("live_slots", "live_bytes"))
        return model_bytes(self.schema.options.weighted, *self.schema.mark(), *values)

    def class_weights(self) -> Array:
        weights: Array = self.state.class_weights[: len(self.schema.labels)]
        return weights / float(self.state.scalars["scale"][0])

    @contextlib.contextmanager
    def all_or_nothing(self, rows: int, text_bytes: int) -> Iterator[None]:
        """For learning rows whose classes and features the schema has. Whether those pass the
        limit can depend on the rows before them, so in doubt the rows go into a copy."""
        before, mark, options = self.direct, self.schema.mark(), self.schema.options
        if mark != self.mark():
            limit, room = options.limits.model_bytes, self.state.room
            may_fade = options.half_life and rows > 1
            least = model_bytes(options.weighted, *mark, 0, 0) if may_fade else self.size_in_bytes()
            if least > limit:
                raise TooLarge(least, limit)
            # Stored categories may be split into words on the way.
            may_split = self.scalar("live_bytes") * any(self.schema.field_may_become_text)
            in_doubt = rows > 1 and self.size_in_bytes(text_bytes + may_split) > limit
            if in_doubt or mark.lanes > room.lanes or mark.fields > room.fields:
                self.make_room(Size())
            self._describe_schema(self.state)
        try:
            yield
        except TooLarge:
            self.direct = before
            fields = self.state.vocabulary.fields[: self.scalar("fields")]
            for field in fields["may_become_text"].nonzero()[0].tolist():
                self.schema.set_text(field, False)
            raise

    def run(self, table: Table, records: bytearray, rows: int, steps: int, out: Scores) -> None:
        """Take the rows of the records, or else of the table, through the loop."""
        tiled = not records and not self.schema.options.weighted
        table_at = _NO_TABLE if records else by_address(table)
        out_at = _NO_SCORES if out is NO_SCORES else by_address(out)
        start, stretch = 0, _ROWS_BETWEEN_TILES if tiled else rows
        while start < rows:
            arguments = self.direct.address, table_at, out_at
            if tiled:
                before, start = start, call(run_tiles, *arguments, start, rows, steps)
                stretch = _ROWS_BETWEEN_TILES if start - before > stretch else 2 * stretch
            if (stop := min(start + stretch, rows)) == start:
                break
            result = self.direct.loop(*arguments, start, stop, records, steps)
            if result == TOO_LARGE:
                raise TooLarge(self.scalar("need_bytes"), self.scalar("max_bytes"))
            if result == BECOMES_TEXT:
                raise BecomesText(self.scalar("row"))
            start = stop
            if result < 0:
                start = 0 if records else self.scalar("row")
                self.attend_to(result)
                table.known.fill(0)  # Growing may renumber the slots.
        self.fit_if_due()

    def unlearn(self, record: bytes, age: int) -> tuple[int, int]:
        self.fit_if_due()
        self._grow_scratch(len(record))
        return call(unlearn, self.direct.address, record, age)

    def attend_to(self, need: int) -> None:
        """Make the fit, or the room, that the loop stopped for."""
        if need == NEEDS_FIT:
            self.fit()
        elif need == NEEDS_SAMPLE_ROOM:
            old = self.direct
            state = copy.copy(old.state)
            storing.set_sample(state, storing.live_sample(state))
            self._replace(old, _Direct(state))
        else:
            self._grow()

    def fit(self, is_forced: bool = False) -> None:
        """The new weights take effect whole, or after an interrupt the fit is still due."""
        old = self.direct
        self._replace(old, _Direct(fitted(old.state, is_forced)))

    def fit_if_due(self) -> None:
        """A fit belongs right after the row that called for it, so all else must wait for it."""
        state = self.direct.state
        if state.sample.change[0] and state.sample.change[0] >= max(self.scalar("classes"), 1):
            self.fit()

    def set_weighted_parts(self, arrays: Arrays) -> None:
        state = copy.copy(self.state)
        storing.copy_in(state, arrays)
        self.direct = _Direct(state)

    def _grow(self) -> None:
        if not self._grow_scratch(self.scalar("need_cells")):
            classes, slots, text = (self.scalar(f"need_{n}") for n in ("classes", "slots", "bytes"))
            self.make_room(Size(classes=classes, slots=slots, text=text))

    def make_room(self, more: Size) -> None:
        """Grow to hold the schema's features, that many classes, and that many more values."""
        self.fit_if_due()
        old = self.direct
        arrays = self.arrays() if self.scalar("classes") else None
        self._replace(old, _Direct(self._allocated(arrays, more)))

    def fields_to_become_text(self) -> set[int]:
        marks = self.state.vocabulary.fields["becomes_text"]
        fields = set(marks.nonzero()[0].tolist())
        marks[:] = 0
        return fields

    def with_text(self, schema: Schema, fields: set[int]) -> _Direct:
        """A new state in which the fields' categories are split into words, within the limits."""
        arrays, options = self.arrays(), schema.options
        room, mark = options.limits.model_bytes - reserved_bytes(options), self.mark()

        def fits(new: int, slots: int, text: int) -> bool:
            size = model_bytes(options.weighted, *mark, slots, text)
            return new <= options.limits.values and size <= room

        learned = np.array([field for field in fields if field < mark.fields], np.intp)
        if len(arrays["documents"]):
            arrays["documents"][learned] = arrays["totals"][learned]
        words = {slot: tokenize(value) for slot, value in values_of(arrays, learned).items()}
        arrays, links = resplit(arrays, words, fits)
        if options.weighted:
            arrays = changes.with_values_split(arrays, links, learned)
        return Statistics(schema, arrays, Size()).direct

    def _replace(self, old: _Direct, new: _Direct) -> None:
        if self.direct is old:  # A signal handler that saves may have grown it, and learned on.
            self.direct = new

    def _grow_scratch(self, cells: int) -> bool:
        old = self.direct
        if cells <= len((state := old.state).scratch.cells):
            return False
        (state := copy.copy(state)).make_scratch(2 * cells)
        self._replace(old, _Direct(state))
        return True

    def _allocated(self, arrays: Arrays | None, more: Size) -> State:
        has = size_of(arrays) if arrays else Size()
        slots, text = has.slots + more.slots, has.text + more.text
        options, (classes, lanes, fields) = self.schema.options, self.schema.mark()
        size = model_bytes(options.weighted, classes, lanes, fields, slots, text)
        if size > options.limits.model_bytes:  # The classes that are yet to come may be refused.
            classes = max(has.classes, more.classes)
        most_slots = options.limits.model_bytes // model_bytes(False, classes, 0, 0, 1, 0)
        room = Size(
            classes=classes + classes // 4,  # Spare ones cost a column of every count.
            lanes=lanes + lanes // 2,
            fields=fields + fields // 2,
            slots=min(2 * slots, max(slots + slots // 8, most_slots)) + 256,
            text=2 * text + 4096,
        )
        self._describe_schema(state := State(room, options))
        if arrays:
            copy_in(state, arrays)
        elif options.weighted:
            storing.copy_in(state, storing.blank({}))
        return state

    def _describe_schema(self, state: State) -> None:
        """Fill in what the settings say of the classes and fields that are yet to be learned."""
        schema, options, s = self.schema, self.schema.options, state.scalars[0]
        new_fields = slice(s["fields"], len(schema.fields))
        for name in ("is_text", "may_become_text"):
            state.vocabulary.fields[name][new_fields] = getattr(schema, f"field_{name}")[new_fields]
        if options.weighted:
            storing.set_seeds(state, schema.lanes, schema.fields)
        if not options.priors and not options.costs:
            return
        names, mass = list(schema.classes)[: len(state.priors)], sum(options.priors.values())
        for c, name in enumerate(names[s["classes"] :], s["classes"]):
            state.priors[c] = options.priors[name] / mass if mass else 0
            if options.costs:
                state.costs[c, :], state.costs[:, c], state.costs[c, c] = 1, 1, 0
                for truth in options.costs.keys() & names[: c + 1]:
                    for answer in [name] if truth != name else names[: c + 1]:
                        if (cost := options.costs[truth].get(answer)) is not None:
                            state.costs[schema.classes[answer], schema.classes[truth]] = cost
