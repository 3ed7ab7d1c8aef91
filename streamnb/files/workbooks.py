"""One sheet of an Excel or OpenDocument workbook, as the lines of a CSV file."""

import csv
import datetime
import io
from decimal import Decimal
from typing import IO, Any, NamedTuple

from streamnb.errors import InvalidFile
from streamnb.files.lines import Lines
from streamnb.model.numerals import read_number
from streamnb.model.values import as_scalar, shown


class Sheet(NamedTuple):
    """It has a line for each of its rows."""

    lines: Lines
    others: list[str]
    """The other visible sheets that have cells, unless this one was asked for."""
    typed_columns: set[int]
    """Those whose fractions are all numeric cells, and so are written here with a point."""


def read_sheet(file: IO[bytes], wanted: str | None) -> Sheet:
    """The sheet of that name, or else the first visible one that has cells."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise InvalidFile(f"this is a zip archive or a damaged workbook ({error})") from None
    if wanted is not None and wanted not in sheets:
        raise InvalidFile(f"there is no sheet {shown(wanted)} among {shown(list(sheets))}")
    visible = (each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
    filled = [each.name for each in visible if sheets[each.name].height]
    others: list[str] = []
    if wanted is None and filled:
        wanted, *others = filled
    rows = [] if wanted is None else sheets[wanted].to_python(skip_empty_area=False)
    columns = list(zip(*rows, strict=True))
    typed = {index for index, cells in enumerate(columns) if not any(map(_spells_fraction, cells))}
    texts = (_texts(cells, index in typed) for index, cells in enumerate(columns))
    text = io.StringIO(newline="")
    csv.writer(text).writerows(zip(*texts, strict=True))
    text.seek(0)
    return Sheet(Lines(text), others, typed)


def _spells_fraction(cell: Any) -> bool:
    if type(cell) is not str or ("." not in cell and "," not in cell):
        return False
    return any(read_number(cell, mark) is not None for mark in ".,")


def _texts(cells: tuple[Any, ...], is_typed: bool) -> list[str]:
    has_hours = datetime.datetime in map(type, cells)
    return [_text(cell, is_typed, has_hours) for cell in cells]


def _text(cell: Any, is_typed: bool, has_hours: bool) -> str:
    """On one line, so that lines count rows."""
    if type(cell) is datetime.date and has_hours:  # A workbook stores midnight as the bare date.
        return f"{cell} 00:00:00"
    if type(cell) in (datetime.time, datetime.timedelta):
        cell = as_scalar(cell)
    if type(cell) is float and cell.is_integer():  # It stores 1 as 1.0.
        return str(int(cell))
    if type(cell) is float and not is_typed:  # 1125e-3 reads alike under either decimal mark.
        exponent = int(Decimal(repr(cell)).as_tuple().exponent)
        return f"{Decimal(repr(cell)).scaleb(-exponent):f}e{exponent}"
    return " ".join(str(cell).splitlines())
