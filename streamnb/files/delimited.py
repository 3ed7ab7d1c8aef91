"""CSV and its relatives: the separator, the header, and every cell as text."""

import csv
import functools
import itertools
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamnb.errors import InvalidFile
from streamnb.files.cells import MISSING
from streamnb.files.lines import Lines
from streamnb.files.reading import Reading, folded
from streamnb.files.source import CHUNK_CELLS, CHUNK_ROWS, Raw
from streamnb.model.values import shown

HEAD_LINES = 200

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_DATA_LIKE = re.compile(r"[-+]?\d*[.,]?\d+|\?")

csv.field_size_limit(max(csv.field_size_limit(), 2**24))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


class Delimited:
    def __init__(
        self,
        lines: Lines,
        reading: Reading,
        is_header_name: Callable[[str], bool],
    ) -> None:
        self._quoting: Any = csv.QUOTE_MINIMAL if reading.quoting else csv.QUOTE_NONE
        head = lines.take(HEAD_LINES)
        hint = _EXCEL_HINT.fullmatch(head[0])
        head = ["\n", *head[1:]] if hint else head
        self.separator = reading.separator or (
            hint[1] if hint else self._likeliest_separator(head, is_header_name)
        )
        sample = self._sample(head, self.separator)
        if not sample:
            raise InvalidFile("the file has no rows")
        lines.put_back(head)
        self._lines, self._lines_read = lines, 0
        self._padding = self._pads_after_quotes(head) and re.compile(
            rf'" +(?={re.escape(self.separator)}|\r|$)'
        )
        self._header: list[str] = []
        self.has_unnamed_values = False
        self.types: Mapping[str, pa.DataType] = {}
        """Columns that may be parsed as something better than text, once their kinds are known."""
        self._missing = [*MISSING, *reading.missing]
        if reading.header:
            above = _header_index(sample, is_header_name)
            filled = (row for _, row, _ in self._numbered_rows([]) if _filled(row))
            self._header = next(itertools.islice(filled, above, None))
            self.names = [name.strip() for name in self._header]
            if _has_row_names(self.names, sample[above + 1 :]):
                self.names.insert(0, "")
        else:
            width = Counter(map(len, sample)).most_common(1)[0][0]
            self.names = [str(number) for number in range(1, width + 1)]
        self._check_names(reading.header)

    def _parse(self, lines: Iterable[str], separator: str, strict: bool) -> "csv.Reader":  # type: ignore[name-defined]
        return csv.reader(
            lines, delimiter=separator, quoting=self._quoting, skipinitialspace=True, strict=strict
        )

    def _sample(self, head: list[str], separator: str) -> list[list[str]]:
        try:
            return [row for row in self._parse(head, separator, strict=False) if _filled(row)]
        except csv.Error as error:
            raise InvalidFile(f"this is not a table of text ({error})") from None

    def _pads_after_quotes(self, head: list[str]) -> bool:
        reader = self._parse([*head, "\n"], self.separator, strict=True)
        try:
            list(reader)
        except csv.Error:  # At the very end, it is only the head that stops inside a cell.
            return bool(reader.line_num <= len(head))
        return False

    def _likeliest_separator(self, head: list[str], is_header_name: Callable[[str], bool]) -> str:
        """The one that lays bare a wanted column name and splits the most rows alike."""

        def fit(separator: str) -> tuple[bool, float, int]:
            rows = self._sample(head, separator)
            width, alike = Counter(map(len, rows) if rows else [1]).most_common(1)[0]
            named = any(is_header_name(cell) for row in rows[:20] if len(row) > 1 for cell in row)
            named |= separator == _NO_SEPARATOR and is_header_name(rows[0][0]) if rows else False
            return named, alike / len(rows) if width > 1 else 0.0, width

        return max(_SEPARATORS + _NO_SEPARATOR, key=fit)

    def _check_names(self, from_header: bool) -> None:
        names = Counter(filter(None, self.names))
        data_like = [name for name in names.elements() if _DATA_LIKE.fullmatch(name)]
        numbering = sorted(data_like, key=lambda name: (len(name), name)) == data_like and all(
            map(str.isdigit, data_like)
        )
        name, times = names.most_common(1)[0]
        if from_header and 2 * len(data_like) > names.total() and (times > 1 or not numbering):
            raise InvalidFile(
                "the first row looks like data and not like column names; with --no-header the"
                f" columns are named 1 to {len(self.names)}"
            )
        if times > 1:
            raise InvalidFile(
                f"two columns are named {shown(name)}; rename one,"
                " or use --no-header if that row is data"
            )

    def _tidied(self, line: str) -> str:
        line = line.removeprefix("\ufeff")  # Files that were joined have one each.
        return self._padding.sub('"', line) if self._padding else line

    def _numbered_rows(self, taken: list[str]) -> Iterator[tuple[int, list[str], list[str]]]:
        """The rows of lines that were taken already, and then of the others, with their lines."""
        used: list[str] = []

        def lines() -> Iterator[str]:
            for line in itertools.chain(taken, self._lines):
                used.append(self._tidied(line))
                yield used[-1]

        try:
            for row in self._parse(lines(), self.separator, strict=True):
                line, self._lines_read = self._lines_read + 1, self._lines_read + len(used)
                yield line, row, used[:]
                used.clear()
        except csv.Error as error:
            if len(used) > 1 or not self._lines.excuses(self._lines_read + 1):
                raise InvalidFile(
                    f"line {self._lines_read + 1}: the quotes do not pair up ({error}); mend them,"
                    " or use --no-quoting if they are ordinary text"
                ) from None

    def chunks(self) -> Iterator[Raw]:
        size = max(256, min(CHUNK_ROWS, CHUNK_CELLS // len(self.names)))
        while True:
            if parsed := self._lines.take_parsed():
                yield self._numbered(parsed[1])
                continue
            if not (lines := self._lines.take(size)):
                return
            table = self._regular_rows("".join(lines).encode(), {})
            is_regular = table is not None and len(table) == len(lines)
            if (raw := self._numbered(table) if is_regular else self._any_chunk(lines)).lines:
                yield raw
            if len(lines) == size:
                self._lines.read_ahead(lambda block: self._regular_rows(block, self.types))

    def _numbered(self, table: pa.Table) -> Raw:
        first, self._lines_read = self._lines_read + 1, self._lines_read + len(table)
        columns = [column.chunk(0) for column in table.columns]
        return Raw(self._table(columns), range(first, self._lines_read + 1))

    def _any_chunk(self, taken: list[str]) -> Raw:
        width, end = len(self.names), self._lines_read + len(taken)
        cells: list[str] = []
        lines: list[int] = []
        long_rows: dict[int, list[str]] = {}
        for line, row, texts in self._numbered_rows(taken):
            is_cut_short = len(row) < width and self._lines.excuses(line)
            if (
                row
                and (row[0].strip() or _filled(row))
                and not is_cut_short
                and not self._is_header(row, line)
            ):
                cells += row if len(row) == width else self._fitted(row, line)
                lines.append(line)
                if len(texts) > 1:
                    long_rows[line] = texts
            if self._lines_read >= end:
                break
        self._refuse_swallowed_rows(long_rows, cells)
        flat, starts = pa.array(cells, pa.large_string()), np.arange(0, len(cells), width)
        return Raw(self._table([flat.take(starts + i) for i in range(width)]), lines)

    def _is_header(self, row: list[str], line: int) -> bool:
        """Files that were joined repeat their header."""
        if not self._header or folded(row[0]) not in self._folded_names:
            return False
        names, again = (
            [name for name in map(folded, each) if name] for each in (self._header, row)
        )
        if names != again and sorted(names) == sorted(again):
            raise InvalidFile(
                f"line {line} is another header, with the columns in another order;"
                " split the file there"
            )
        return names == again

    @functools.cached_property
    def _folded_names(self) -> set[str]:
        return set(map(folded, self.names))

    def _refuse_swallowed_rows(self, long_rows: dict[int, list[str]], cells: list[str]) -> None:
        """Two stray quotes make one cell of the rows between them. Those show by having all of
        their cells, and in some column only numbers, or values that other rows have there."""
        width = len(self.names)
        seen = [
            {cell.strip() for cell in cells[i::width]}
            for i in range(width if long_rows and width > 1 else 0)
        ]
        for line, texts in long_rows.items():
            rows = [text.split(self.separator) for text in texts if text.strip()]
            if {len(row) for row in rows} == {width} and any(
                all(
                    cell in values or _DATA_LIKE.fullmatch(cell)
                    for cell in (row[i].strip() for row in rows)
                )
                and any(row[i].strip() for row in rows)
                for i, values in enumerate(seen)
            ):
                raise InvalidFile(
                    f"line {line}: a quote opens a cell that swallows the next {len(texts) - 1:,}"
                    " lines, which look like rows; mend it, or use --no-quoting"
                )

    def _regular_rows(self, data: bytes, types: Mapping[str, pa.DataType]) -> pa.Table | None:
        """Arrow is many times as fast on lines that are each a whole row, and need no rule."""
        quoting, separator = self._quoting != csv.QUOTE_NONE, self.separator
        if (
            separator not in list(_SEPARATORS)
            or self._padding
            or (b"\xef" in data and BOM_UTF8 in data)
        ):
            return None
        if quoting and b'"' in data:
            cell = f'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{separator}]*)'
            rows = rf"^{cell}(?:[{separator}\r\n]{cell})*$"
            if not pc.match_substring_regex(pa.scalar(data, pa.large_binary()), rows).as_py():
                return None
        keys = {str(i): types.get(name, pa.large_string()) for i, name in enumerate(self.names)}
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(data),
                pa.csv.ReadOptions(
                    use_threads=False, block_size=2**31 - 1, column_names=list(keys)
                ),
                pa.csv.ParseOptions(
                    delimiter=separator, quote_char=quoting and '"', ignore_empty_lines=False
                ),
                pa.csv.ConvertOptions(column_types=keys, null_values=self._missing),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        return None if not len(table) or self._may_skip_a_row(table) else table

    def _may_skip_a_row(self, table: pa.Table) -> bool:
        """Whether a row might be blank, or the header once more. That has no number."""
        if any(not column.null_count and not _is_text(column.type) for column in table.columns):
            return False
        suspects, names = pa.scalar(True), pa.array(["", *self.names], pa.large_string())
        for column in table.columns:
            cells = pc.ascii_lower(
                pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
            )
            suspects = pc.and_(suspects, pc.is_in(cells, pc.ascii_lower(names)))
            if not pc.any(suspects).as_py():
                return False
        return True

    def _fitted(self, row: list[str], line: int) -> list[str]:
        """A row may only differ from the header in separators that trail."""
        width = len(self.names)
        if _filled(row[width:]) or _filled(self.names[len(row) :]):
            others = "the header has" if self._header else "the other rows have"
            raise InvalidFile(
                f"line {line} has {len(row)} cells where {others} {width}; mend it, or"
                f" give --separator if it is not {self.separator!r}"
            )
        return (row + [""] * width)[:width]

    def _table(self, columns: list[pa.Array]) -> pa.Table:
        columns = list(map(_trimmed, columns))
        for name, column in zip(self.names, columns, strict=True):
            self.has_unnamed_values |= not name and bool(pc.max(pc.binary_length(column)).as_py())
        return pa.table(
            {name: column for name, column in zip(self.names, columns, strict=True) if name}
        )


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_large_string(kind) or pa.types.is_dictionary(kind))


def _trimmed(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(
            column.indices, _trimmed(column.dictionary), safe=False
        )
    return pc.utf8_trim_whitespace(column) if _is_text(column.type) else column


def _has_row_names(names: list[str], rows: list[list[str]]) -> bool:
    """R writes each row's number before it, and no name for that column."""
    if not rows or any(
        len(row) != len(names) + 1 or not row[0].isdecimal() for row in rows[:-1] or rows
    ):
        return False
    numbers = [int(row[0]) for row in rows[:-1]]
    return (
        any(row[-1].strip() for row in rows)
        and len(set(numbers)) == len(numbers)
        and rows[0][0] == "1"
    )


def _header_index(rows: list[list[str]], is_header_name: Callable[[str], bool]) -> int:
    """The header is the first row with a wanted name. Only narrower rows, titles, may be above."""
    usual = Counter(map(_filled, rows)).most_common(1)[0][0]
    wide = [index for index, row in enumerate(rows) if 2 * _filled(row) > usual]
    for index in wide[:20]:
        widest_above = max(map(_filled, rows[:index]), default=0)
        if _filled(rows[index]) > widest_above and any(map(is_header_name, rows[index])):
            return index
    return wide[0]
