"""What is known about a file's columns: the model's name for each, and its kind."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from streamnb.errors import InvalidFile
from streamnb.files.decimals import DecimalMarks
from streamnb.files.formats import Parsing
from streamnb.files.reading import Known, Reading, folded
from streamnb.files.written_dates import WrittenDates
from streamnb.model import kinds
from streamnb.model.advice import mixed_remark
from streamnb.model.names import Covering, lineage
from streamnb.model.options import kind_under
from streamnb.model.values import SCALARS, Kind, as_scalar, form_of, shown

_ENOUGH_FOR_A_CATEGORY = 100
_MOST_REMARKS = 10


class Columns:
    """Gives each column its kind once: the user's, else the model's, else by its first values.

    A *key* is the file's spelling of a column, and a *name* is the model's. Without `infer`, only
    columns that the model knows are used.
    """

    def __init__(self, reading: Reading, known: Known, infer: bool, parsing: Parsing) -> None:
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
        self.lengths: dict[str, int] = {}
        """Of each column's first vector."""
        self.mixed: dict[str, list[Kind]] = {}
        """The kinds of a column that has values of several, each counted by its own."""
        self.decimal_marks = DecimalMarks(
            reading.decimal, known.decimal_comma, parsing.separator, parsing.typed_columns
        )
        self.dates = WrittenDates(reading.date_order, known.date_order, parsing.unit)
        self.may_ignore = True
        """False while too little of a stream has come to tell that an id does not repeat."""
        self._infer = infer
        self._has_cells = parsing.has_cells
        self._overrides = reading.kinds
        self._folded_overrides = {folded(name): kind for name, kind in reading.kinds.items()}
        given = {**known.kinds, **reading.kinds}
        self._folded_given = {folded(name): kind for name, kind in given.items()}
        declared = (name for name in given if name in reading.kinds or name not in known.undeclared)
        self._declarations = Covering({folded(name): given[name] for name in declared})
        self._folded_objects: set[str] = set()

    def kind_to_shape(self, name: str) -> Kind | None:
        """The kind of a nested object, which decides whether it is taken apart."""
        self._folded_objects.add(folded(name))  # So that --kind may name it.
        return self.kinds.get(name) or self._folded_given.get(folded(name)) or self._declared(name)

    def knows(self, name: str) -> bool:
        """Whether the file or the model has had a feature of just this name."""
        return name in self.kinds or folded(name) in self._folded_given

    def may_mix(self, name: str) -> bool:
        """Whether a value of another kind is no mistake. In cells of text, a stray word is one."""
        return not self._has_cells and not self.is_strict(name)

    def is_strict(self, name: str) -> bool:
        """Whether the model is told the column's kind, and so refuses a value that does not fit."""
        return name in self.declared or bool(self._declared(name))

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
        _, *parents = lineage(name)
        would_inherit = any(each in self.names for each in parents)
        if would_inherit or not _is_left_to_model(name, verdict.kind, values, self._has_cells):
            self.declared[name] = verdict.kind

    def sort_kinds(self) -> None:
        """Put the kinds in the order of the file's columns, and not in that of their verdicts."""
        self.kinds = {name: self.kinds[name] for name in self.names.values() if name in self.kinds}

    def remarks(self) -> Iterator[str]:
        """Which columns had values that were not used."""
        for name, reason in itertools.islice(self.left_out.items(), _MOST_REMARKS):
            yield f"left out of {shown(name)}: {reason}"
        for name, their_kinds in itertools.islice(self.mixed.items(), _MOST_REMARKS):
            yield mixed_remark(name, their_kinds)
        empty = [name for name in self.names.values() if name not in self.kinds]
        empty = [name for name in empty if name not in self.left_out]
        if empty and self._has_cells:
            yield (
                f"columns without any value: {shown(empty)}; if they hold formulas, open and save"
                " the file, so that their results are in it"
            )

    def _declared(self, name: str) -> Kind | None:
        return kind_under(self._declarations, folded(name))

    def _take_given_kind(self, key: str, name: str) -> None:
        override = self._overrides.get(key) or self._folded_overrides.get(folded(key))
        inherited = self._declared(key)
        if inherited == "ignore" and not self._is_named(key):
            self.kinds[name] = "ignore"
            self.reasons[name] = "in an object that is ignored"
        elif override:
            self.kinds[name] = override
            self.declared[name] = override
            self.reasons[name] = "set by --kind"
        elif name in self.known:
            self.kinds[name] = self.known[name]
        elif inherited:
            self.kinds[name] = inherited
            self.reasons[name] = "in an object of that kind"
            if kind_under(Covering(self._folded_overrides), folded(key)):
                self.declared[name] = inherited

    def _is_named(self, key: str) -> bool:
        """Whether the column is ignored by its own name, and not as part of an object."""
        return self._folded_given.get(folded(key)) == "ignore"

    def _check_first(self, keys: list[str]) -> None:
        """Stop at a mistyped --kind, and at a file that is not for this model."""
        present = {*map(folded, keys), *self._folded_objects}
        for name in self._overrides:
            wanted = Covering({folded(name): True})
            if not any(map(wanted.of, present)):
                raise InvalidFile(f"--kind names {shown(name)}, which is not a feature column")
        if not self.names:
            features = shown(list(self.known))
            raise InvalidFile(f"no column is one of the model's features, {features}")


def _is_left_to_model(name: str, kind: Kind, values: list[Any], are_cells: bool) -> bool:
    """Whether a model would read a column in the same way without being told its kind.

    If many values have shown it to be a category in spite of some sentences or numbers, it must be.
    """
    first = next(each for each in values if as_scalar(each) is not None)
    is_found = kinds.kind_of(name, first) == kind
    if kind in ("continuous", "time") and not are_cells:  # Declaring it would refuse a stray word.
        return is_found or not all(kinds.fits(kind, each) for each in values)
    if kind == "vector":  # Declaring it would refuse a row for one of a wrong length.
        return is_found
    if kind != "categorical" or not is_found:
        return False
    leaving = kinds.leaving_forms(name, kind, first)
    distinct = {(type(each), each) for each in values if type(each) in SCALARS}
    if any(form_of(each) & leaving for _, each in distinct):
        return False
    if len(values) < _ENOUGH_FOR_A_CATEGORY:
        return True
    return not any(kinds.reads_as_sentence(each) for _, each in distinct)
