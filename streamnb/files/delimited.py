"""The rows of CSV and its relatives, as tables of cells.

Arrow parses lines that are each a whole row and need no rule. Python's `csv` parses all others.
"""

import csv
import functools
import itertools
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamnb.errors import InvalidFile
from streamnb.files import dialect
from streamnb.files.cells import as_lists
from streamnb.files.dialect import DATA_LIKE, SEPARATORS, Dialect, IsHeaderName, filled_cells
from streamnb.files.lines import Lines
from streamnb.files.reading import Reading, folded
from streamnb.files.source import Raw, rows_per_chunk
from streamnb.model.numerals import MISSING_CELLS

HEAD_LINES = 200
"""How many lines show the dialect."""

_Numbered = tuple[int, list[str], list[str]]
"""A row's line number, its cells and its lines."""

_MOST_NOTES = 20
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


class Delimited:
    """Reads a file's header at once, and its rows as `chunks` are asked for."""

    def __init__(self, lines: Lines, reading: Reading, is_header_name: IsHeaderName) -> None:
        head = lines.take(HEAD_LINES)
        separator = reading.separator
        if hint := _EXCEL_HINT.fullmatch(head[0]):
            head[0] = "\n"  # Blank and not gone, so that the other lines keep their numbers.
            separator = separator or hint[1]
        if not separator:
            separator = dialect.likeliest_separator(head, reading.quoting, is_header_name)
        self.separator = separator
        self._dialect = Dialect(separator, reading.quoting)
        sample = self._dialect.sample(head)
        if not sample:
            raise InvalidFile("the file has no rows")
        lines.put_back(head)

        self._lines = lines
        self._lines_read = 0
        self._padding = self._dialect.padding(head)
        self._missing = [*MISSING_CELLS, *reading.missing]
        self._header: list[str] = []
        self.has_unnamed_values = False
        self.types: Mapping[str, pa.DataType] = {}
        """Columns that may be parsed as something better than text, once their kinds are known."""
        if reading.header:
            self.names = self._read_header(sample, is_header_name)
        else:
            width = Counter(map(len, sample)).most_common(1)[0][0]
            self.names = [str(number) for number in range(1, width + 1)]
        dialect.check_names(self.names, reading.header)
        below = sample[sample.index(self._header) + 1 :] if self._header in sample else sample
        label = folded(reading.label or "")
        self.repeated = dialect.repeated_names(self.names, below, lambda n: folded(n) == label)
        self.footer: tuple[int, str] | None = None
        """The number and the text of the first line of notes below the table, if there are any."""

    def chunks(self) -> Iterator[Raw]:
        """The rows below the header, without blank ones and repeated headers."""
        size = rows_per_chunk(len(self.names))
        while True:
            if parsed := self._lines.take_parsed():
                _, table = parsed
                yield self._regular_chunk(table)
                continue
            lines = self._lines.take(size)
            if not lines:
                return
            table = self._regular_rows("".join(lines).encode(), {})
            if table is not None and len(table) == len(lines):
                raw = self._regular_chunk(table)
            else:
                raw = self._any_chunk(lines)
            if raw.lines:
                yield raw
            if len(lines) == size:  # More is likely to come, so the threads are worth starting.
                self._lines.read_ahead(lambda block: self._regular_rows(block, self.types))

    def _read_header(self, sample: list[list[str]], is_header_name: IsHeaderName) -> list[str]:
        """Go past the titles and the header, and give the columns' names."""
        above = dialect.header_index(sample, is_header_name)
        filled = (row for _, row, _ in self._numbered_rows([]) if filled_cells(row))
        self._header = next(itertools.islice(filled, above, None))
        names = [name.strip() for name in self._header]
        if dialect.has_row_numbers(names, sample[above + 1 :]):
            names.insert(0, "")
        return names

    def _tidied(self, line: str) -> str:
        line = line.removeprefix("\ufeff")  # Files that were joined have one each.
        return self._padding.sub('"', line) if self._padding else line

    def _numbered_rows(self, taken: list[str]) -> Iterator[_Numbered]:
        """The rows of the lines that were `taken` already, and then the rest."""
        used: list[str] = []

        def lines() -> Iterator[str]:
            for line in itertools.chain(taken, self._lines):
                used.append(self._tidied(line))
                yield used[-1]

        try:
            for row in self._dialect.parse(lines(), strict=True):
                line = self._lines_read + 1
                self._lines_read += len(used)
                yield line, row, used[:]
                used.clear()
        except csv.Error as error:
            if len(used) > 1 or not self._lines.excuses(self._lines_read + 1):
                raise InvalidFile(
                    f"line {self._lines_read + 1}: the quotes do not pair up ({error}); mend them,"
                    " or use --no-quoting if they are ordinary text"
                ) from None

    def _any_chunk(self, taken: list[str]) -> Raw:
        """The rows that start in these lines. The last may need more lines, which it takes."""
        width = len(self.names)
        end = self._lines_read + len(taken)
        cells: list[str] = []
        lines: list[int] = []
        multiline_rows: dict[int, list[str]] = {}
        for line, row, texts in self._without_footer(self._numbered_rows(taken), end):
            is_cut_short = len(row) < width and self._lines.excuses(line)
            has_values = row and (row[0].strip() or filled_cells(row))  # The first test is quick.
            if has_values and not is_cut_short and not self._is_header(row, line):
                cells += row if len(row) == width else self._fitted(row, line)
                lines.append(line)
                if len(texts) > 1:
                    multiline_rows[line] = texts
        if multiline_rows and width > 1:
            self._refuse_swallowed_rows(multiline_rows, cells)
        flat = pa.array(cells, pa.large_string())
        starts = np.arange(0, len(cells), width)
        return Raw(self._table([flat.take(starts + i) for i in range(width)]), lines)

    def _without_footer(self, rows: Iterator[_Numbered], end: int) -> Iterator[_Numbered]:
        """The rows up to about line `end`, without notes that a blank row sets off at the very end.

        A note has one filled cell. Whether the table goes on below it shows only later.
        """
        notes: list[_Numbered] = []
        is_set_off = False
        for numbered in rows:
            _, row, _ = numbered
            has_several = len(row) > 1 and row[0].strip() and row[-1].strip()  # Quick to see.
            filled = 2 if has_several else filled_cells(row)
            if not filled and len(self.names) > 1:
                is_set_off = True
            elif filled == 1 and is_set_off and len(notes) < _MOST_NOTES:
                notes.append(numbered)
            else:
                yield from (*notes, numbered)
                notes = []
                is_set_off = False
            if self._lines_read >= end and (not is_set_off or self._lines.has_paused):
                yield from notes
                return
        if notes:
            line, row, _ = notes[0]
            self.footer = line, "".join(row).strip()

    def _fitted(self, row: list[str], line: int) -> list[str]:
        """A row may only differ from the header in separators that trail."""
        width = len(self.names)
        if filled_cells(row[width:]) or filled_cells(self.names[len(row) :]):
            others = "the header has" if self._header else "the other rows have"
            raise InvalidFile(
                f"line {line} has {len(row)} cells where {others} {width}; mend it, or"
                f" give --separator if it is not {self.separator!r}"
            )
        return (row + [""] * width)[:width]

    def _is_header(self, row: list[str], line: int) -> bool:
        """Files that were joined repeat their header."""
        if not self._header or folded(row[0]) not in self._folded_names:
            return False
        names = [name for name in map(folded, self._header) if name]
        again = [name for name in map(folded, row) if name]
        if names != again and sorted(names) == sorted(again):
            raise InvalidFile(
                f"line {line} is another header, with the columns in another order;"
                " split the file there"
            )
        return names == again

    @functools.cached_property
    def _folded_names(self) -> set[str]:
        return set(map(folded, self.names))

    def _refuse_swallowed_rows(
        self, multiline_rows: dict[int, list[str]], cells: list[str]
    ) -> None:
        """Two stray quotes make one cell of the rows between them.

        Those show by having all of their cells, and a column that looks like the other rows'.
        """
        width = len(self.names)
        seen = [{cell.strip() for cell in cells[i::width]} for i in range(width)]
        for line, texts in multiline_rows.items():
            rows = [text.split(self.separator) for text in texts if text.strip()]
            if {len(row) for row in rows} != {width}:
                continue
            columns = zip(*rows, strict=True)
            if any(map(_looks_like_column, columns, seen)):
                raise InvalidFile(
                    f"line {line}: a quote opens a cell that swallows the next {len(texts) - 1:,}"
                    " lines, which look like rows; mend it, or use --no-quoting"
                )

    def _regular_chunk(self, table: pa.Table) -> Raw:
        """Arrow's table, which has a row for each of the next lines."""
        first = self._lines_read + 1
        self._lines_read += len(table)
        columns = [column.chunk(0) for column in table.columns]
        return Raw(self._table(columns), range(first, self._lines_read + 1))

    def _regular_rows(self, data: bytes, types: Mapping[str, pa.DataType]) -> pa.Table | None:
        """The lines as Arrow parses them, many times as fast. None if any needs a rule."""
        if not self._reads_alike_in_arrow(data):
            return None
        # By number, as columns without a name would share one.
        keys = {str(i): types.get(name, pa.large_string()) for i, name in enumerate(self.names)}
        quote = '"' if self._dialect.quoting else False
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(data),
                pa.csv.ReadOptions(
                    use_threads=False, block_size=2**31 - 1, column_names=list(keys)
                ),
                pa.csv.ParseOptions(
                    delimiter=self.separator, quote_char=quote, ignore_empty_lines=False
                ),
                pa.csv.ConvertOptions(column_types=keys, null_values=self._missing),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        if not len(table) or self._may_skip_a_row(table):
            return None
        return table

    def _reads_alike_in_arrow(self, data: bytes) -> bool:
        """Whether nothing needs tidying, and quotes only enclose whole cells within one line."""
        separator = self.separator
        has_bom = b"\xef" in data and BOM_UTF8 in data  # One byte is much quicker to seek.
        if separator not in SEPARATORS or self._padding or has_bom:
            return False
        if not self._dialect.quoting or b'"' not in data:
            return True
        cell = f'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{separator}]*)'
        rows = rf"^{cell}(?:[{separator}\r\n]{cell})*$"
        return bool(pc.match_substring_regex(pa.scalar(data, pa.large_binary()), rows).as_py())

    def _may_skip_a_row(self, table: pa.Table) -> bool:
        """Whether a row might be blank, or the header once more. Neither holds a number."""
        if any(not column.null_count and not _is_text(column.type) for column in table.columns):
            return False
        names = pc.ascii_lower(pa.array(["", *self.names], pa.large_string()))
        suspects = pa.scalar(True)
        for column in table.columns:
            texts = column.cast(pa.large_string()).fill_null("")
            cells = pc.ascii_lower(pc.utf8_trim_whitespace(texts))
            suspects = pc.and_(suspects, pc.is_in(cells, names))
            if not pc.any(suspects).as_py():
                return False
        return True

    def _table(self, columns: list[pa.Array]) -> pa.Table:
        """The columns that have a name, without spaces around their cells."""
        named: dict[str, list[pa.Array]] = {}
        for name, column in zip(self.names, map(_trimmed, columns), strict=True):
            if name:
                named.setdefault(name, []).append(column)
            elif pc.max(pc.binary_length(column)).as_py():
                self.has_unnamed_values = True
        lists = {name: as_lists(named[name], self._missing) for name in self.repeated}
        return pa.table({name: lists.get(name, each[0]) for name, each in named.items()})


def _looks_like_column(texts: tuple[str, ...], seen: set[str]) -> bool:
    """Whether these are only numbers and values that the column has had, and not all blank."""
    cells = [text.strip() for text in texts]
    return any(cells) and all(cell in seen or DATA_LIKE.fullmatch(cell) for cell in cells)


def _is_text(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_large_string(arrow_type) or pa.types.is_dictionary(arrow_type))


def _trimmed(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        values = _trimmed(column.dictionary)
        return pa.DictionaryArray.from_arrays(column.indices, values, safe=False)
    return pc.utf8_trim_whitespace(column) if _is_text(column.type) else column
