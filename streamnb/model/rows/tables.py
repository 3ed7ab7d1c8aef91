"""Clean tables into the kernels' layout, a column at a time.

This is only a faster way to the result of `encoding`. On anything doubtful it raises one of
`DOUBTS`, and the rules for rows decide.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from streamnb.errors import InvalidRow
from streamnb.model import forms, times
from streamnb.model.kernels.bulk import any_beyond, any_has_form, gather, split_times
from streamnb.model.kernels.layout import COLUMN, NO_TABLE, Table
from streamnb.model.kernels.splitting import find_plain
from streamnb.model.rows.encoding import RowEncoder
from streamnb.model.rows.frames import Batch, Column, as_table, flat_columns, names_of, rows_of
from streamnb.model.rows.vector_columns import flat_vectors
from streamnb.model.schema import Feature, Schema
from streamnb.model.values import MAX_NUMBER, MAX_WEIGHT, string_of
from streamnb.model.words import spaced
from streamnb.native.arrays import Array

_ROWS_PER_PART = 2**14  # Between parts, Ctrl-C is heard.
_CELLS_PER_PART = 2**17  # A part's numbers stay in the cache once they are gathered.
_STRING_TYPES = pa.string(), pa.large_string(), pa.string_view()


class GoByRows(Exception):
    """The table has something that only the rules for rows can judge."""


DOUBTS = GoByRows, InvalidRow, pa.ArrowException


class _Strings(NamedTuple):
    text: Array
    offsets: Array
    indices: Array | None
    most_cells: int


class EncodedTable:
    """A validated table. If it has labels, their classes and its features join the schema."""

    def __init__(
        self,
        encoder: RowEncoder,
        batch: Batch,
        labels: Column | None = None,
        weights: Column | None = None,
    ) -> None:
        schema = encoder.schema
        if isinstance(batch, list) or schema.options.default_kind == "counts":
            raise GoByRows
        self.rows = len(batch)
        self.labels = NO_TABLE.labels
        self.weights = NO_TABLE.weights
        self.unseen: dict[str, Array] = {}
        """For each feature that the model has not met, the rows that have it."""
        self._matrix: Array | None = None
        self._numbers: dict[int, Array] = {}
        self._strings: dict[int, _Strings] = {}
        self._vectors: dict[int, _Strings] = {}
        names = names_of(batch)
        if labels is not None:
            self.labels = classes_of(schema, labels)
            if weights is not None:
                self.weights = weights_of(weights)
            unknown = set(names) - schema.features.keys()
            if self.rows and any(schema.kind_to_shape(name) != "ignore" for name in unknown):
                encoder.encode_adding(next(rows_of(batch[:1])), 0, 1.0)
        lanes = _lanes(schema, names) if isinstance(batch, np.ndarray) else []
        if lanes:
            self._take_matrix(np.asarray(batch), lanes)
        else:
            self._take_table(encoder, batch, names, may_add=labels is not None)

    def _take_matrix(self, matrix: Array, lanes: list[int]) -> None:
        self._matrix = _bounded(matrix)
        self._order = slice(None) if lanes == sorted(lanes) else np.argsort(lanes)
        self._numbers = dict.fromkeys(sorted(lanes), NO_TABLE.weights)

    def _take_table(
        self, encoder: RowEncoder, batch: Batch, names: list[str], may_add: bool
    ) -> None:
        schema = encoder.schema
        table = as_table(batch)
        if isinstance(table, list):
            raise GoByRows
        pairs = list(flat_columns(zip(names, table.columns, strict=True), schema.kind_to_shape))
        columns = dict(pairs)
        if len(columns) < len(pairs):
            raise GoByRows
        self.unseen = _unseen(schema, columns)
        if may_add and self.unseen:
            for first in sorted({rows[0] for rows in self.unseen.values()}):
                encoder.encode_adding(next(rows_of(table[first : first + 1])), 0, 1.0)
            if _unseen(schema, columns):
                raise GoByRows
        known = [(schema.features[name], name) for name in columns if name in schema.features]
        for feature, name in sorted(known, key=lambda each: each[0].place):
            kind, place, *_ = feature
            if kind == "continuous":
                self._numbers[place] = _bounded(_numbers(columns[name]))
            elif kind == "time":
                self._strings[place], self._strings[place + 1] = _times(columns[name])
            elif kind == "categorical":
                self._strings[place] = _strings(columns[name])
            elif kind == "text":
                self._strings[place] = _texts(columns[name], schema.options.markup)
            else:
                self._vectors[place] = _vectors(columns[name], feature.length)
            if feature.leaving and self._may_leave(feature, columns[name]):
                raise GoByRows

    def _may_leave(self, feature: Feature, column: pa.Array) -> bool:
        """Whether some value may belong to another member of the feature."""
        if feature.kind == "continuous":
            return bool((self._numbers[feature.place] >= forms.FIRST_UNIX_TIME).any())
        values = column.dictionary if types.is_dictionary(column.type) else column
        if feature.kind == "time":
            sizes = np.abs(_numbers(values)) if _is_number(values) else np.zeros(0)
            return bool(((sizes > 0) & (sizes < forms.SMALLEST_TIME)).any())
        if _is_string(values):
            text, offsets, *_ = self._strings[feature.place]
            return bool(any_has_form(text, offsets, feature.leaving))
        if types.is_boolean(values.type) or values.null_count == len(values):
            return False
        return bool(feature.leaving & forms.WHOLE or (_numbers(values) % 1 > 0).any())

    @property
    def text_bytes(self) -> int:
        """No more values than this can be new, nor more bytes of them."""
        return sum(len(each.text) for each in self._strings.values())

    def parts(self) -> Iterator[Table]:
        """The tables point into arrays that this object holds."""
        strings, known = _laid_out(self._strings)
        vectors, _ = _laid_out(self._vectors)
        others = *self._strings.values(), *self._vectors.values()
        table = NO_TABLE._replace(
            cells=len(self._numbers) + sum(each.most_cells for each in others),
            lanes=np.array(list(self._numbers), np.int32),
            strings=strings,
            vectors=vectors,
            known=np.zeros(known, np.int32),
        )
        columns = self._column_addresses()
        step = min(_ROWS_PER_PART, 1 + _CELLS_PER_PART // (len(table.lanes) or 1))
        for start in range(0, self.rows, step):
            rows = slice(start, min(start + step, self.rows))
            if self._matrix is None or len(columns):
                numbers = np.empty((rows.stop - start, len(columns)))
                gather(columns, start, numbers)
            else:
                numbers = np.require(self._matrix[rows, self._order], np.float64, ["C", "A"])
            labels = self.labels[rows]
            weights = self.weights[rows]
            yield table._replace(first=start, numbers=numbers, labels=labels, weights=weights)

    def _column_addresses(self) -> Array:
        """Empty for a matrix that is not made of contiguous columns of float64."""
        matrix = self._matrix
        if matrix is None:
            return np.array(list(map(_address, self._numbers.values())), np.int64)
        if matrix.dtype != np.float64 or matrix.strides[0] != 8:
            return np.zeros(0, np.int64)
        return _address(matrix) + matrix.strides[1] * np.arange(matrix.shape[1])[self._order]


def _laid_out(columns: dict[int, _Strings]) -> tuple[Array, int]:
    """The columns as the kernels take them, and how many entries their dictionaries have."""
    laid_out = []
    known = 0
    for place, (text, offsets, indices, _) in columns.items():
        codes = 0 if indices is None else _address(indices)
        wide = offsets.itemsize == 8
        source = _address(text), len(text), _address(offsets)
        laid_out.append((place, *source, wide, codes, known))
        known += len(offsets) if codes else 0
    return np.array(laid_out, COLUMN), known


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def _lanes(schema: Schema, names: list[str]) -> list[int]:
    """Each column's lane, or none if any column lacks one."""
    features = [schema.features.get(name) for name in names]
    lanes = [each.place for each in features if each and each.kind == "continuous"]
    if any(each and each.leaving for each in features):
        return []
    return lanes if len(lanes) == len(names) else []


def _is_string(column: pa.Array) -> bool:
    return column.type in _STRING_TYPES


def _is_number(column: pa.Array) -> bool:
    kind = column.type
    return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind))


def _unseen(schema: Schema, columns: dict[str, pa.Array]) -> dict[str, Array]:
    unseen = {}
    for name, column in columns.items():
        kind = schema.options.declared_kind(name)
        if name in schema.features or kind == "ignore" or column.null_count == len(column):
            continue
        if types.is_temporal(column.type) or kind == "time":
            present = np.asarray(_times(column)[1].indices) != len(times.WEEKDAYS)
        elif kind == "continuous" or types.is_floating(column.type):
            present = ~np.isnan(_bounded(_numbers(column)))
        else:
            _, offsets, indices, _ = _strings(column)
            present = np.diff(offsets)[slice(None) if indices is None else indices]
        if present.any():
            unseen[name] = np.flatnonzero(present)
    return unseen


def _numbers(column: pa.Array) -> Array:
    if types.is_float64(column.type):
        return np.asarray(column)
    if _is_string(column) or types.is_decimal(column.type):
        column = column.cast(pa.string())
        if pc.any(pc.match_substring(column, "(")).as_py():  # Arrow reads "nan(...)" as NaN.
            raise GoByRows
    elif not _is_number(column) and not types.is_null(column.type):
        raise GoByRows
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _bounded(numbers: Array) -> Array:
    if numbers.dtype == np.float64 and numbers.flags.forc and numbers.flags.aligned:
        flat = numbers.ravel("K")
        flat.flags.writeable = False  # One array type, so one compilation.
        beyond = any_beyond(flat, MAX_NUMBER)
    else:
        ends = (each.reduce(numbers, None, initial=0) for each in (np.fmin, np.fmax))
        beyond = any(abs(float(end)) > MAX_NUMBER for end in ends)
    if beyond:
        raise GoByRows
    return numbers


def _times(column: pa.Array) -> list[_Strings]:
    """The hours and the weekdays, each as codes."""
    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if types.is_timestamp(column.type) or types.is_date(column.type):
        hours = (
            pc.hour(column)
            if types.is_timestamp(column.type)
            else pa.nulls(len(column), pa.int64())
        )
        parts = np.array(
            [each.fill_null(times.NONE) for each in (hours, pc.day_of_week(column))], np.int32
        )
    else:
        text = np.zeros(0, np.uint8)
        offsets = np.zeros(0, np.int64)
        numbers = np.zeros(0)
        if _is_string(column):
            text, offsets, *_ = _strings(column)
        elif types.is_boolean(column.type):
            raise GoByRows
        else:
            numbers = np.array(_numbers(column))
        parts = np.empty((2, len(column)), np.int32)
        if not split_times(np.array(text), offsets.astype(np.int64), numbers, parts):
            raise GoByRows
    return [
        _strings(pa.array([*texts, ""]))._replace(indices=codes % np.int32(len(texts) + 1))
        for texts, codes in zip((times.HOURS, times.WEEKDAYS), parts, strict=True)
    ]


def weights_of(column: Column) -> Array:
    """The rows' weights, which must all be above 0."""
    if isinstance(column, list):
        raise GoByRows
    weights = _numbers(column)
    if not ((weights > 0) & (weights <= MAX_WEIGHT)).all():
        raise GoByRows
    return weights


def classes_of(schema: Schema, labels: Column) -> Array:
    """Each label's class. New ones join the schema."""
    if isinstance(labels, list) or labels.null_count:
        raise GoByRows
    codes, values = _coded(labels)
    if not _is_number(values) and not _is_string(values):
        raise GoByRows
    met = codes.unique()  # In order of first appearance, as rows would add them.
    classes = np.zeros(len(values), np.int32)
    classes[met.to_numpy()] = [schema.class_of(label) for label in values.take(met).to_pylist()]
    return np.asarray(pc.take(classes, codes, boundscheck=False))  # Taking `met` has checked.


def _coded(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Codes and the values that they stand for. Arrow tells bytes apart without hashing."""
    if types.is_integer(column.type) and len(column):
        least, most = (each.as_py() for each in pc.min_max(column).values())
        if least >= 0 and most < 256:
            return column.cast(pa.uint8(), safe=False), pa.array(range(most + 1))
    coded = column if types.is_dictionary(column.type) else column.dictionary_encode()
    codes = coded.indices
    values = coded.dictionary
    narrow = len(values) <= 256 and codes.type.bit_width > 8
    return codes.cast(pa.uint8(), safe=False) if narrow else codes, values


def _dictionary(column: pa.Array) -> tuple[pa.Array, Array]:
    """Any column's distinct values as text, and each row's index among them."""
    coded = column if types.is_dictionary(column.type) else column.dictionary_encode()
    values = coded.dictionary
    indices = coded.indices
    if not _is_string(values):
        if not _is_number(values) and not types.is_null(values.type):
            raise GoByRows
        texts = (string_of(each, "", "categorical") or "" for each in values.to_pylist())
        values = pa.array(texts, pa.string())
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(values))
        values = pa.concat_arrays([values, pa.array([""], values.type)])
    return values, indices.to_numpy().astype(np.int32, copy=False)


def _vectors(column: pa.Array, length: int) -> _Strings:
    """Each row's numbers, as the bytes of a string."""
    flat = flat_vectors(column, length)
    if not flat:
        raise GoByRows
    numbers, offsets = flat
    return _Strings(numbers.view(np.uint8), offsets * numbers.itemsize, None, 1)


def _texts(column: pa.Array, markup: bool) -> _Strings:
    """The kernels split only plain ASCII into words, so other texts are split here."""
    values, indices = _as_strings(column)
    text, offsets = _buffers(values)
    are_plain = np.empty(len(values), bool)
    find_plain(text, offsets, are_plain)
    if not are_plain.all():
        others = pa.array(~are_plain)
        split = [spaced(each, markup) for each in values.filter(others).to_pylist()]
        text, offsets = _buffers(pc.replace_with_mask(values, others, pa.array(split, values.type)))
    longest = int(np.diff(offsets).max(initial=0))
    return _Strings(text, offsets, indices, 1 + longest // 2)


def _strings(column: pa.Array) -> _Strings:
    values, indices = _as_strings(column)
    return _Strings(*_buffers(values), indices, 1)


def _as_strings(column: pa.Array) -> tuple[pa.Array, Array | None]:
    """Strings without nulls, and unless they are the rows' own, each row's index among them."""
    indices = None
    if not _is_string(column):
        column, indices = _dictionary(column)
    if types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    return column.fill_null("") if column.null_count else column, indices


def _buffers(column: pa.Array) -> tuple[Array, Array]:
    """The text of a column of strings, and their offsets in it."""
    if not len(column):  # It need not have its one offset.
        column = pa.array([], column.type)
    _, offset_buffer, text_buffer = column.buffers()
    width = np.int32 if column.type == pa.string() else np.int64
    offsets = np.frombuffer(offset_buffer, width, len(column) + column.offset + 1)[column.offset :]
    return np.frombuffer(text_buffer or b"", np.uint8), offsets
