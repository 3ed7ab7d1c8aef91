"""What is known about a file's columns: the model's name for each, and its kind."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from streamnb.errors import InvalidFile
from streamnb.files.decimals import DecimalMarks
from streamnb.files.reading import Known, Reading, folded
from streamnb.model import kinds
from streamnb.model.options import is_below_ignored
from streamnb.model.values import Kind, as_scalar, shown

_ENOUGH_FOR_A_CATEGORY = 100
_MOST_REMARKS = 10


class Columns:
    """Gives each column its kind once: the user's, else the model's, else by its first values.

    A *key* is the file's spelling of a column, and a *name* is the model's. Without `infer`, only
    columns that the model knows are used. The `separator` is "" unless the file has cells.
    """

    def __init__(self, reading: Reading, known: Known, infer: bool, separator: str) -> None:
        self.known = known.kinds
        self.names: dict[str, str] = {}
        """By key, for the columns that are used."""
        self.unused: list[str] = []
        """The keys of the others."""
        self.kinds: dict[str, Kind] = {}
        self.reasons: dict[str, str] = {}
        """Why each column has its kind, as `init` shows it."""
        self.declared: dict[str, Kind] = {}
        """What a model must be told. It finds evident categories itself, and may find them text."""
        self.left_out: dict[str, str] = {}
        """Why some of a column's values were not used."""
        self.decimal_marks = DecimalMarks(reading.decimal, known.decimal_comma, separator)
        self.may_ignore = True
        """False while too little of a stream has come to tell that an id does not repeat."""
        self._infer = infer
        self._has_cells = bool(separator)
        self._overrides = reading.kinds
        self._folded_overrides = {folded(name): kind for name, kind in reading.kinds.items()}
        given = {**known.kinds, **reading.kinds}
        self._folded_given = {folded(name): kind for name, kind in given.items()}
        self._folded_objects: set[str] = set()

    def kind_to_shape(self, name: str) -> Kind | None:
        """The kind of a nested object, which decides whether it is taken apart."""
        self._folded_objects.add(folded(name))  # So that --kind may name it.
        return self.kinds.get(name) or self._given_kind(name)

    def meet(self, keys: Iterable[str]) -> None:
        """Match new columns to the names and kinds that the user or the model has for them."""
        new = [key for key in keys if key not in self.names and key not in self.unused]
        if not new:
            return
        are_first = not self.names and not self.unused
        present = {*new, *self.names}
        unmatched = {folded(name): name for name in self.known if name not in present}
        for key in new:
            name = key if key in self.known else unmatched.pop(folded(key), key)
            if name in self.known or self._infer:
                self.names[key] = name
                self._take_given_kind(key, name)
            else:
                self.unused.append(key)
        if are_first:
            self._check_first(new)

    def judge(self, name: str, values: list[Any]) -> None:
        """Give a column the kind that its first values show, unless all are missing."""
        decimal_mark = self.decimal_marks.of(name) if self._has_cells else None
        verdict = kinds.judge(name, values, decimal_mark, self.may_ignore)
        if not verdict:
            return
        self.kinds[name] = verdict.kind
        self.reasons[name] = verdict.reason
        if verdict.reason == kinds.UNCLEAR_DATES:
            self.left_out[name] = verdict.reason
        if not _is_left_to_model(name, verdict.kind, values):
            self.declared[name] = verdict.kind

    def sort_kinds(self) -> None:
        """Put the kinds in the order of the file's columns, and not in that of their verdicts."""
        self.kinds = {name: self.kinds[name] for name in self.names.values() if name in self.kinds}

    def remarks(self) -> Iterator[str]:
        """Which columns had values that were not used."""
        for name, reason in itertools.islice(self.left_out.items(), _MOST_REMARKS):
            yield f"left out of {shown(name)}: {reason}"

    def _given_kind(self, name: str) -> Kind | None:
        return self._folded_given.get(folded(name))

    def _take_given_kind(self, key: str, name: str) -> None:
        override = self._overrides.get(key) or self._folded_overrides.get(folded(key))
        if is_below_ignored(key, self._given_kind):
            self.kinds[name] = "ignore"
            self.reasons[name] = "in an object that is ignored"
        elif override:
            self.kinds[name] = override
            self.declared[name] = override
            self.reasons[name] = "set by --kind"
        elif name in self.known:
            self.kinds[name] = self.known[name]

    def _check_first(self, keys: list[str]) -> None:
        """Stop at a mistyped --kind, and at a file that is not for this model."""
        present = {*map(folded, keys), *self._folded_objects}
        for name in self._overrides:
            wanted = folded(name)
            if not any(each == wanted or each.startswith(f"{wanted}.") for each in present):
                raise InvalidFile(f"--kind names {shown(name)}, which is not a feature column")
        if not self.names:
            features = shown(list(self.known))
            raise InvalidFile(f"no column is one of the model's features, {features}")


def _is_left_to_model(name: str, kind: Kind, values: list[Any]) -> bool:
    """Whether a column is a category that a model would find by itself, from the first value.

    If many values have shown it to be one in spite of some sentences, the model must be told.
    """
    first = next(each for each in values if as_scalar(each) is not None)
    if kind != "categorical" or kinds.kind_of(name, first) != "categorical":
        return False
    if len(values) < _ENOUGH_FOR_A_CATEGORY:
        return True
    texts = {each for each in values if type(each) is str}
    return not any(map(kinds.reads_as_sentence, texts))
