"""Turning a file's dates into ISO 8601, and finding out whether 01/02/2026 has its day first."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile
from streamnb.model import dates
from streamnb.model.dates import DateOrder
from streamnb.model.values import shown

_USUAL = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[-+:.\dZ]*)?$"


class WrittenDates:
    """A column's order is the one that the user has `given`, or else that which its dates show.

    If they show none, it is another column's, or that which the model `remembers`.
    """

    def __init__(self, given: DateOrder | None, remembers: DateOrder | None, unit: str) -> None:
        self._given = given
        self._remembers = remembers
        self._unit = unit
        self._by_column: dict[str, DateOrder] = {}

    @property
    def order(self) -> DateOrder | None:
        """That of the file, as far as it is known and its columns agree."""
        orders = set(self._by_column.values())
        return self._given or (orders.pop() if len(orders) == 1 else None)

    def in_list(self, name: str, values: list[Any], lines: Sequence[int]) -> list[Any]:
        """The values, with each date in ISO 8601. Raises `InvalidFile` rather than guess."""
        texts = dict.fromkeys(each for each in values if type(each) is str)
        order = self._order_of(name, texts)
        unclear = None if order else next(filter(dates.is_unclear, texts), None)
        if unclear:
            raise InvalidFile(
                f"{self._unit} {lines[values.index(unclear)]}: {shown(unclear)} in column"
                f" {shown(name)} may have its day or its month first; settle it with"
                " --date-order dmy or --date-order mdy"
            )
        isos = {text: dates.as_iso(text, order) or text for text in texts}
        return [isos[each] if type(each) is str else each for each in values]

    def in_column(self, name: str, column: pa.Array, lines: Sequence[int]) -> pa.Array:
        """`in_list` for a column of strings, which mostly needs no change."""
        if not pc.match_substring_regex(column, _USUAL).false_count:
            return column
        return pa.array(self.in_list(name, column.to_pylist(), lines), column.type)

    def _order_of(self, name: str, texts: Iterable[str]) -> DateOrder | None:
        if not self._given and name not in self._by_column:
            proven = {min(orders) for orders in map(dates.orders_of, texts) if len(orders) == 1}
            if len(proven) > 1:
                return None
            if proven:
                self._by_column[name] = proven.pop()
        return self._given or self._by_column.get(name) or self.order or self._remembers
