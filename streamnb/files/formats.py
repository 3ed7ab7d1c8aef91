"""Telling a file's format, and starting the parser for it."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator

from streamnb.errors import InvalidFile
from streamnb.files import structured
from streamnb.files.delimited import HEAD_LINES, Delimited
from streamnb.files.lines import Lines
from streamnb.files.reading import Reading, folded
from streamnb.files.source import Raw, Source
from streamnb.files.structured import JsonLines, json_array_chunks, table_chunks
from streamnb.files.workbooks import read_sheet
from streamnb.model.values import shown

_JSON_ARRAY = re.compile(r"\[\s*[{\]]")
_BINARY = {
    "parquet": (structured.parquet_batches, "Parquet"),
    "arrow": (structured.arrow_batches, "Arrow"),
    "stream": (structured.stream_batches, "Arrow"),
}
_NOT_READ = {
    "ARFF": re.compile(r"@(relation|attribute)\s", re.IGNORECASE),
    "fastText": re.compile(r"__label__\S+\s+\S"),
    "LIBSVM": re.compile(r"[-+]?[\d.,]+( +(qid|\d+):[-+\d.eE]+)+\s*(#.*)?\s*$"),
}
"""Formats that would pass for CSV, by their first line."""


class Parsing:
    """A file's raw `chunks`, and what later steps need to know about its format.

    The `header_names` are columns that the file should have. They help to find a CSV's header.
    """

    def __init__(
        self,
        source: Source,
        name: str,
        reading: Reading,
        header_names: Iterable[str],
        live: bool,
        keeps_text: bool,
    ) -> None:
        self.unit = "line"
        """What a message calls the place of a row."""
        self.lines = Lines(())
        self.delimited: Delimited | None = None
        self.json: JsonLines | None = None
        self.chunks: Iterator[Raw] = iter(())
        self.typed_columns: set[str] = set()
        """A workbook's columns whose fractions are numeric cells, and not text."""
        self._other_sheets: list[str] = []
        self._header_names = set(map(folded, header_names)) - {""}

        found = source.format()
        if source.folder:
            folder = source.folder
            self.unit = "row"
            self.chunks = table_chunks(lambda: structured.folder_batches(folder), "Parquet")
        elif found in _BINARY:
            batches, format_name = _BINARY[found]
            file = source.seekable()
            self.unit = "row"
            self.chunks = table_chunks(lambda: batches(file), format_name)
        elif found == "workbook":
            self.lines, self._other_sheets, typed = read_sheet(source.seekable(), reading.sheet)
            if self._start_of_text():
                cells = self._parse_cells(dataclasses.replace(reading, separator=",", quoting=True))
                self.typed_columns = {name for i, name in enumerate(cells.names) if i in typed}
        else:
            self.lines = source.lines(live)
            self._parse_text(name, reading, keeps_text)

    @property
    def has_cells(self) -> bool:
        """Whether every value is text, as in CSV, and has no type of its own."""
        return self.delimited is not None

    @property
    def separator(self) -> str:
        """What is between the cells, or "" if there are none."""
        return self.delimited.separator if self.delimited else ""

    def remarks(self) -> Iterator[str]:
        """Which parts of the file were not read."""
        if self.delimited and self.delimited.has_unnamed_values:
            yield "columns without a name were not read"
        if self.delimited and self.delimited.footer:
            line, text = self.delimited.footer
            yield f"line {line:,} and those below were taken for a footer: {shown(text)}"
        if self._other_sheets:
            others = shown(self._other_sheets)
            yield f"only the first sheet was read; --sheet takes any of {others}"
        if self.lines.is_unended_left_out:
            yield f"line {self.lines.unended:,} was left out, as it is still being written"

    def _parse_text(self, name: str, reading: Reading, keeps_text: bool) -> None:
        start = self._start_of_text()
        if not start:
            return
        if start.startswith("```"):
            raise InvalidFile("the text is in a Markdown code fence; remove the lines with ```")
        is_named_json = name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        if _JSON_ARRAY.match(start) or (not is_named_json and self._is_one_page(start)):
            self.unit = "item"
            self.chunks = json_array_chunks(self.lines)
        elif is_named_json or start.startswith("{"):
            self.json = JsonLines(self.lines, keeps_text)
            self.chunks = self.json.chunks()
        else:
            self._refuse_other_formats()
            self._parse_cells(reading)

    def _is_one_page(self, start: str) -> bool:
        """Whether the text is one JSON object that holds the rows, as an API gives them."""
        if start.rstrip() == "{" or re.fullmatch(r'\{\s*"[^"]*"\s*:\s*\[\s*\{?\s*', start):
            return True
        with contextlib.suppress(ValueError, RecursionError):
            page = json.loads(start) if start.startswith("{") else {}
            wanted = {name.partition(".")[0] for name in self._header_names}
            is_a_row = "features" in page or not wanted.isdisjoint(map(folded, page))
            arrays = structured.arrays_of_objects(page).values()
            inner_names = (folded(key) for rows in arrays for key in rows[0])
            return not is_a_row and not wanted.isdisjoint(inner_names)
        return False

    def _refuse_other_formats(self) -> None:
        head = self.lines.take(HEAD_LINES)
        self.lines.put_back(head)
        first = next((line for line in head if line.strip() and not line.startswith("%")), "")
        for name, pattern in _NOT_READ.items():
            if pattern.match(first):
                raise InvalidFile(f"this is in the {name} format; convert it to CSV or JSON Lines")

    def _parse_cells(self, reading: Reading) -> Delimited:
        names = self._header_names
        self.delimited = Delimited(self.lines, reading, lambda cell: folded(cell) in names)
        self.chunks = self.delimited.chunks()
        return self.delimited

    def _start_of_text(self) -> str:
        """Peek at the text, up to the first line that has more than blanks and brackets."""
        head = self.lines.take(1)
        while head and not head[-1].strip("[ \t\r\n"):
            more = self.lines.take(1)
            if not more:
                break
            head += more
        self.lines.put_back(head)
        start = "".join(head).lstrip()
        if "\0" in start[:4]:
            raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8.
        return start
