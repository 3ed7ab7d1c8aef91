"""Telling a file's format, and starting the parser for it."""

import dataclasses
import re
from collections.abc import Iterable, Iterator

from streamnb.files.delimited import Delimited
from streamnb.files.lines import Lines
from streamnb.files.reading import Reading, folded
from streamnb.files.source import Raw, Source
from streamnb.files.structured import JsonLines, json_array_chunks, table_chunks, workbook_lines
from streamnb.model.values import shown

_JSON_ARRAY = re.compile(r"\[\s*[{\]]")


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
        self._other_sheets: list[str] = []
        self._header_names = set(map(folded, header_names)) - {""}

        found = source.format()
        if found in ("parquet", "arrow"):
            self.unit = "row"
            self.chunks = table_chunks(source.seekable(), is_parquet=found == "parquet")
        elif found == "workbook":
            self.lines, self._other_sheets = workbook_lines(source.seekable(), reading.sheet)
            if self._start_of_text():
                self._parse_cells(dataclasses.replace(reading, separator=",", quoting=True))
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
        if self._other_sheets:
            others = shown(self._other_sheets)
            yield f"only the first sheet was read; --sheet takes any of {others}"
        if self.lines.is_unended_left_out:
            yield f"line {self.lines.unended:,} was left out, as it is still being written"

    def _parse_text(self, name: str, reading: Reading, keeps_text: bool) -> None:
        start = self._start_of_text()
        if not start:
            return
        is_named_json = name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        if _JSON_ARRAY.match(start):
            self.unit = "item"
            self.chunks = json_array_chunks(self.lines)
        elif is_named_json or start.startswith("{"):
            self.json = JsonLines(self.lines, keeps_text)
            self.chunks = self.json.chunks()
        else:
            self._parse_cells(reading)

    def _parse_cells(self, reading: Reading) -> None:
        names = self._header_names
        self.delimited = Delimited(self.lines, reading, lambda cell: folded(cell) in names)
        self.chunks = self.delimited.chunks()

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
