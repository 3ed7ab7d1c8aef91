"""How a CSV file is written, as its first lines show: the separator, the quotes and the header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from streamnb.errors import InvalidFile
from streamnb.model.values import shown

SEPARATORS = ",", ";", "\t", "|"
DATA_LIKE = re.compile(r"[-+]?\d*[.,]?\d+|\?")
"""A cell that is unlikely as a column's name."""

IsHeaderName = Callable[[str], bool]
"""Whether a cell names a column that the file is expected to have."""

_NO_SEPARATOR = "\x1f"  # No text has it, so it reads a file as one column.
_ROWS_TO_SEARCH = 20

csv.field_size_limit(max(csv.field_size_limit(), 2**24))


class Dialect(NamedTuple):
    """What is between the cells, and whether quotes may enclose one."""

    separator: str
    quoting: bool

    def parse(self, lines: Iterable[str], strict: bool) -> Any:
        """A `csv.reader` of the lines. A `strict` one raises csv.Error at a stray quote."""
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def sample(self, head: list[str]) -> list[list[str]]:
        """The rows in a file's first lines, without the blank ones."""
        try:
            return [row for row in self.parse(head, strict=False) if filled_cells(row)]
        except csv.Error as error:
            raise InvalidFile(f"this is not a table of text ({error})") from None

    def padding(self, head: list[str]) -> re.Pattern[str] | None:
        """A closing quote with spaces after it, if the first lines cannot be read as they are."""
        reader = self.parse([*head, "\n"], strict=True)
        try:
            list(reader)
        except csv.Error:
            # At the very end, it is only the head that stops inside a cell.
            if reader.line_num <= len(head):
                return re.compile(rf'" +(?={re.escape(self.separator)}|\r|$)')
        return None


class _Fit(NamedTuple):
    """How well a separator suits a file. The first field counts most."""

    finds_name: bool
    share_alike: float
    width: int


def likeliest_separator(head: list[str], quoting: bool, is_header_name: IsHeaderName) -> str:
    """The one that lays bare a wanted column name and splits the most rows alike."""

    def fit(separator: str) -> _Fit:
        rows = Dialect(separator, quoting).sample(head)
        if not rows:
            return _Fit(finds_name=False, share_alike=0.0, width=1)
        candidates = [cell for row in rows[:_ROWS_TO_SEARCH] if len(row) > 1 for cell in row]
        if separator == _NO_SEPARATOR:
            candidates.append(rows[0][0])
        width, alike = Counter(map(len, rows)).most_common(1)[0]
        share_alike = alike / len(rows) if width > 1 else 0.0
        return _Fit(any(map(is_header_name, candidates)), share_alike, width)

    return max([*SEPARATORS, _NO_SEPARATOR], key=fit)


def filled_cells(row: list[str]) -> int:
    """How many of a row's cells are not blank."""
    return sum(bool(cell.strip()) for cell in row)


def header_index(rows: list[list[str]], is_header_name: IsHeaderName) -> int:
    """The header is the first row with a wanted name. Only narrower rows, titles, may be above."""
    usual = Counter(map(filled_cells, rows)).most_common(1)[0][0]
    wide = [index for index, row in enumerate(rows) if 2 * filled_cells(row) > usual]
    for index in wide[:_ROWS_TO_SEARCH]:
        widest_above = max(map(filled_cells, rows[:index]), default=0)
        if filled_cells(rows[index]) > widest_above and any(map(is_header_name, rows[index])):
            return index
    return wide[0]


def has_row_numbers(names: list[str], rows: list[list[str]]) -> bool:
    """R writes each row's number before it, and no name for that column."""
    if not rows:
        return False
    whole_rows = rows[:-1] or rows  # The sample may end inside its last row.
    if not all(len(row) == len(names) + 1 and row[0].isdecimal() for row in whole_rows):
        return False
    numbers = [int(row[0]) for row in rows[:-1]]
    are_distinct = len(set(numbers)) == len(numbers)
    only_trails_separator = not any(row[-1].strip() for row in rows)
    return rows[0][0] == "1" and are_distinct and not only_trails_separator


def repeated_names(names: list[str], rows: list[list[str]], is_wanted: IsHeaderName) -> set[str]:
    """Those that stand for a list, as in Jira's exports: side by side, and not all numbers.

    Raises `InvalidFile` for any other name that comes twice.
    """
    repeated = {name for name, times in Counter(filter(None, names)).items() if times > 1}
    for name in sorted(repeated):
        start = names.index(name)
        stop = start + names.count(name)
        cells = [cell.strip() for row in rows for cell in row[start:stop] if cell.strip()]
        are_numbers = bool(cells) and all(map(DATA_LIKE.fullmatch, cells))
        if set(names[start:stop]) != {name} or are_numbers or is_wanted(name):
            raise InvalidFile(
                f"two columns are named {shown(name)}; rename one,"
                " or use --no-header if that row is data"
            )
    return repeated


def check_names(names: list[str], from_header: bool) -> None:
    """Stop at a header that is a row of data."""
    counts = Counter(filter(None, names))
    _, times = counts.most_common(1)[0]
    data_like = [name for name in counts.elements() if DATA_LIKE.fullmatch(name)]
    is_mostly_data = 2 * len(data_like) > counts.total()
    # Columns may well be named 0, 1, 2 or 2024, 2025.
    is_rising = sorted(data_like, key=lambda name: (len(name), name)) == data_like
    is_numbering = times == 1 and is_rising and all(map(str.isdigit, data_like))
    if from_header and is_mostly_data and not is_numbering:
        raise InvalidFile(
            "the first row looks like data and not like column names; with --no-header the"
            f" columns are named 1 to {len(names)}"
        )
