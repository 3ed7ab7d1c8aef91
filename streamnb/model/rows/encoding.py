"""A row into the record that the kernels read, under the rules of `feature_kinds`.

The encoder tells the compiled packer of each key and spelling that has passed those rules, so that
later rows with the same ones need no Python.
"""

import contextlib
import itertools
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model import dates, forms
from streamnb.model.feature_kinds import FEATURE_KINDS, Items
from streamnb.model.kernels.lookups import IGNORED, Lookups, Node, code_of, code_of_fractions
from streamnb.model.kernels.packer import Packer, decline, packers
from streamnb.model.rows.records import packed
from streamnb.model.rows.shaping import FRACTIONS, Leaves, Path, as_dict, bagged, why_unusable
from streamnb.model.rows.wrappers import WRAPPING_KEYS
from streamnb.model.schema import Extent, Feature, Schema, family_of
from streamnb.model.values import Row, Strings, as_scalar, shown
from streamnb.model.vectors import as_numbers, check_length, is_vector, vector_of
from streamnb.model.words import spaced

UNSEEN_FEATURE = "unseen feature"
UNSEEN_KIND = "unseen kind of value"
UNSEEN = UNSEEN_FEATURE, UNSEEN_KIND
"""The reasons for which a value is skipped only until a row with it is learned."""
NO_ROOM = "past limits.features"
_BAD_VECTOR = "a vector that is too short or too long, or has a missing or infinite number"
BAG_OF_WORDS = (
    'the rows look like bags of words; give the model default_kind="counts",'
    ' or default_kind="continuous" if each key is a measurement'
)

Skipped = list[tuple[str, Any, str]]
"""The names and values that are not in a row's record, and why."""


_PLAIN_TYPES = str, int, float, bool
_MOST_REMEMBERED = 2**15
_PACKED_KINDS = "continuous", "categorical", "text", "time", "vector"
"""Rows with any other go by the rules each time."""
_ROWS_BEFORE_PACKER = 100
_rows_so_far = itertools.count(1)


class _RowItems(NamedTuple):
    """What goes into a record, each by its lane or field."""

    numbers: dict[int, float]
    strings: dict[int, Strings]
    vectors: dict[int, bytes]


def _items_of(member: Feature, value: Any, name: str) -> Items:
    """What a member makes of a value. Raises `InvalidRow` if that does not fit it."""
    items: Any = FEATURE_KINDS[member.kind].read(value, name)
    if member.length and items[0]:
        check_length(items[0], member.length, name)
    return items  # type: ignore[no-any-return]


class RowEncoder:
    """Checks rows against one schema, and writes their records."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._bags = schema.options.default_kind == "counts"
        self._lookups = Lookups(({}, {}), {}, {}, [])
        self._remembered = 0
        self._pack: Packer = self._load_packer
        self.pack_example: Packer = decline
        """Takes a queue or a `Skipped`, a row, its label and its weight. Any thread may call it."""
        self.is_in_doubt = False
        """Set by a row with an object that would be a map, had rows that wait made it text."""
        self.coded: Collection[str] = ()
        """While a frame is learned, its columns that are categories whatever their values."""
        self.left_out: list[str] | None = None
        """Whoever wants a name for each value of a batch that was left out puts a list here."""

    def encode(self, row: Row, label: int, weight: float, skipped: Skipped) -> bytes:
        """The compiled packer takes a row whose keys and spellings have passed the rules before."""
        if type(row) is not dict:
            row = as_dict(row)
        shaped = bagged(row, self.schema.options) if self._bags else row
        record = self._pack(shaped, label, weight, skipped)
        return record or self._by_rules(row, label, weight, skipped)

    def encode_adding(self, row: Row, label: int, weight: float) -> bytes:
        """The record of a row to learn, whose new features join the schema."""
        skipped: Skipped = []
        record = self.encode(row, label, weight, skipped)
        new = new_features(skipped)
        if new:
            schema = self.schema
            known = len(schema.fields)
            _refuse_bag_of_words(schema, row, len(new))
            schema.add_features(new, self.coded)
            # An object under such a name may now be a map, and a list may count.
            if len(schema.fields) > known or self._lookups.left_out:
                self.forget_keys()
            skipped = []
            record = self.encode(row, label, weight, skipped)
        if skipped and self.left_out is not None:
            self.left_out += sorted(name for name, *_ in skipped)
        return record

    def leaves(self, row: Row) -> Leaves:
        """The row flattened, as the schema's kinds have it."""
        schema = self.schema
        return Leaves(as_dict(row), schema.kind_to_shape, schema.knows, schema.is_leaving)

    def admit_label(self, y: Any, label: int) -> None:
        """Let `pack_example` take rows of a class that is learned."""
        if type(y) is str or type(y) in self._lookups.number_types:
            self._lookups.classes.setdefault(type(y), {})[y] = label

    def admit_no_label(self) -> None:
        """Shut `pack_example`, so that all rows come by way of the lock."""
        self._lookups.classes.clear()

    def cut_to(self, extent: Extent) -> None:
        """Take the classes and features that came after `extent` out of the schema."""
        now = self.schema.extent()
        if (now.lanes, now.fields) != (extent.lanes, extent.fields):
            self.forget_keys()
        self.schema.cut_to(extent)

    def forget_keys(self) -> None:
        """Have every key go by the rules again, as its feature may have changed."""
        for each in self._lookups.root:
            each.clear()
        self._lookups.left_out.clear()
        self._remembered = 0

    def _load_packer(self, *_: Any) -> None:
        """Not for a program's first rows, whose answer should not wait for its compilation."""
        if next(_rows_so_far) >= _ROWS_BEFORE_PACKER:
            pack, example = packers(self._lookups)
            options = self.schema.options

            def shaped_example(queue: Any, x: Row, y: Any, w: Any) -> bytes | None:
                return example(queue, bagged(as_dict(x), options), y, w)

            self._pack = pack
            self.pack_example = shaped_example if self._bags else example

    def _by_rules(self, row: dict[Any, Any], label: int, weight: float, skipped: Skipped) -> bytes:
        schema = self.schema
        leaves = self.leaves(row)
        filled = 0
        row_items = _RowItems({}, {}, {})
        used: dict[str, Feature] = {}
        pairs = bagged(leaves.as_row(), schema.options).items() if self._bags else leaves.pairs
        for key, value in pairs:
            if value is None:
                continue
            name = schema.name_of_key(key)
            member, items = self._read(name, value, skipped)
            if member:
                filled += self._put(member, value, items, row_items)
                used[name] = member
            if key not in self._lookups.root[0] or len(schema.members) > len(schema.features):
                self._remember((key,), name, member)
        if filled > len(row_items.numbers) + len(row_items.strings) + len(row_items.vectors):
            raise InvalidRow(f"two keys of {shown(list(row))} name the same feature")
        self.is_in_doubt = any(schema.may_become_text(name) for _, name in leaves.objects)
        if leaves.is_literal and not self.is_in_doubt:
            for path, _ in leaves.objects:
                self._node_at(path)
            for path, name in leaves.names:
                self._remember(path, name, used.get(name))
            self._remember_fractions(leaves, {name for name, _, why in skipped if why == FRACTIONS})
        return packed(label, weight, *row_items)

    def _read(self, name: str, value: Any, skipped: Skipped) -> tuple[Feature | None, Items]:
        """The member that counts a value, and what it makes of it. Without one, it is skipped."""
        schema = self.schema
        feature = schema.features.get(name)
        is_plain = type(value) in _PLAIN_TYPES
        if feature and is_plain and not feature.leaves(value):
            try:
                return feature, _items_of(feature, value, name)
            except InvalidRow:
                pass  # What follows finds it another member, or raises the same.

        declared = schema.options.declared_kind(name)
        kind = feature.kind if feature else declared
        if kind == "ignore":
            return None, ()
        if not declared and _is_meant_as_vector(value, feature):
            return self._read_vector(name, value, skipped)
        reason = why_unusable(value, kind if declared else None)
        if dates.is_unclear(value) and schema.reads_dates(name):
            value = dates.as_iso(value, schema.options.date_order) or value
            if dates.is_unclear(value) and not declared:
                reason = dates.UNCLEAR
        if reason:
            skipped.append((name, value, reason))
        elif feature and declared:
            return feature, _items_of(feature, value, name)
        elif feature:
            return self._read_by_own_kind(feature, name, value, skipped)
        elif not _is_missing(value, kind, name):
            skipped.append(self._unseen(name, value))
        return None, ()

    def _unseen(self, name: str, value: Any) -> tuple[str, Any, str]:
        """What to report of a value that the model has no member for."""
        if name in self.schema.features:
            return name, value, UNSEEN_KIND
        crowd = self.schema.crowded_out(name)
        return (crowd, value, NO_ROOM) if crowd else (name, value, UNSEEN_FEATURE)

    def _read_vector(self, name: str, value: Any, skipped: Skipped) -> tuple[Feature | None, Items]:
        """An undeclared one that does not fit is left out, and costs the row nothing else."""
        member = self.schema.member(name, "vector")
        try:
            numbers = vector_of(value, name)
        except InvalidRow:
            skipped.append((name, value, _BAD_VECTOR))
            return None, ()
        if not member:
            skipped.append(self._unseen(name, value))
        elif numbers and len(numbers) != member.length:
            reason = f"a vector of {len(numbers):,} numbers, and not of {member.length:,}"
            skipped.append((name, value, reason))
        else:
            return member, (numbers,)
        return None, ()

    def _read_by_own_kind(
        self, first: Feature, name: str, value: Any, skipped: Skipped
    ) -> tuple[Feature | None, Items]:
        """An undeclared feature refuses only what no kind would take."""
        if not first.leaves(value):
            with contextlib.suppress(InvalidRow):
                return first, _items_of(first, value, name)
        if isinstance(value, Mapping):
            skipped.append((name, value, "a map whose values are no counts"))
            return None, ()
        kind = self.schema.kind_of_misfit(name, value)
        member = self.schema.member(name, kind)
        items = FEATURE_KINDS[member.kind if member else kind].read(value, name)
        if not member and any(item is not None for item in items):
            skipped.append((name, value, UNSEEN_KIND))
        return member, items

    def _put(self, member: Feature, value: Any, items: Items, row_items: _RowItems) -> int:
        """Gives the number of items that the value has added."""
        kind = FEATURE_KINDS[member.kind]
        filled = 0
        item: Any
        for place, item in enumerate(items, member.place):
            if item is None:
                continue
            filled += 1
            if member.length:
                row_items.vectors[place] = item.tobytes()
            elif kind.axis == "lane":
                row_items.numbers[place] = item
            else:
                must_split = kind.is_text and isinstance(item, str)
                string = spaced(item, self.schema.options.markup) if must_split else item
                row_items.strings[place] = string
                if kind.takes_lists:
                    self._remember_spellings(value, string)
        return filled

    def _remember_spellings(self, value: Any, string: Strings) -> None:
        if type(value) is not list:
            self._remember_spelling(value, string)
        elif type(string) is list:
            for item, (text, _) in zip(value, string, strict=True):
                self._remember_spelling(item, text)

    def _may_remember(self, key: Any) -> bool:
        """If so, the key is counted, as rows with ever new ones must not fill the memory."""
        most = 3 * len(self.schema.features) + _MOST_REMEMBERED
        if type(key) not in (str, int) or self._remembered >= most:
            return False
        self._remembered += 1
        return True

    def _node_at(self, path: Path) -> Node | None:
        node = self._lookups.root
        for key in path:
            if key not in node[1] and self._may_remember(key):
                node[1][key] = {}, {}
            if type(key) not in (str, int) or key not in node[1]:
                return None
            node = node[1][key]
        return node

    def _remember(self, path: Path, name: str, latest: Feature | None) -> None:
        """Give a key its code. Of a feature's members, the packer serves the `latest` if it can."""
        code = self._code(name, latest)
        node = self._node_at(path[:-1])
        # An ignored key must not hide from the rules that its object may stand for something else.
        may_be_wrapping = code == IGNORED and len(path) > 1 and path[-1] in WRAPPING_KEYS
        if code is None or may_be_wrapping or not node or type(path[-1]) not in (str, int):
            return
        if path[-1] in node[0] or self._may_remember(path[-1]):
            node[0][path[-1]] = code

    def _code(self, name: str, latest: Feature | None) -> int | None:
        first = self.schema.features.get(name)
        if not first:
            return IGNORED if self.schema.kind_to_shape(name) == "ignore" else None
        is_first_a_category = family_of(first.kind) == "categorical"
        if is_first_a_category and latest and latest.kind == "continuous":
            # Only the numbers that leave the category, but for large ones, which may be times.
            numbers = first.leaving & forms.NUMBERS & ~forms.LARGE
            return code_of("continuous", latest.place, forms.ALL & ~numbers & ~forms.SMALL)
        if first.kind in _PACKED_KINDS:
            return code_of(first.kind, first.place, first.leaving, first.length)
        return None

    def _remember_fractions(self, leaves: Leaves, names: set[str]) -> None:
        """Let the packer leave out these lists of fractions too, and say so."""
        if not names or self._bags:
            return
        reports = self._lookups.left_out
        for path, name in leaves.names:
            if name not in names or name in self.schema.features:
                continue
            node = self._node_at(path[:-1])
            if node and path[-1] not in node[0] and self._may_remember(path[-1]):
                reports.append((name, None, FRACTIONS))
                node[0][path[-1]] = code_of_fractions(len(reports) - 1)

    def _remember_spelling(self, value: Any, text: Any) -> None:
        if type(value) in self._lookups.number_types:
            spellings = self._lookups.spellings.setdefault(type(value), {})
            if len(spellings) >= _MOST_REMEMBERED:
                spellings.clear()
            spellings[value] = text


def new_features(skipped: Skipped) -> list[tuple[str, Any]]:
    """The names and values that were skipped because the model has no member for them yet."""
    return [(name, value) for name, value, reason in skipped if reason in UNSEEN]


def _refuse_bag_of_words(schema: Schema, row: Row, new: int) -> None:
    """Words taken for continuous features would give confident nonsense. They show as rows of
    counts or TF-IDF weights that keep bringing new keys, and lack most of the old ones."""
    values = list(as_dict(row).values())
    lanes = len(schema.lanes)
    is_mostly_new = new >= max(3, len(values) / 2)
    lacks_most_lanes = lanes >= max(24, 3 * new)
    if schema.options.default_kind or not is_mostly_new or not lacks_most_lanes:
        return
    are_positive = all(type(each) in (int, float) and each > 0 for each in values)
    if are_positive and 10 * len(schema.fields) < lanes:
        are_counts = 2 * values.count(1) > len(values) and max(values) < 100
        are_tf_idf = max(values) < 1 and math.isclose(math.hypot(*values), 1)
        if are_counts or are_tf_idf:
            raise InvalidRow(BAG_OF_WORDS)


def _is_meant_as_vector(value: Any, feature: Feature | None) -> bool:
    """Of a value under an undeclared name. Where vectors are usual, whole numbers are one too."""
    if feature and feature.length and type(value) is list:
        return as_numbers(value) is not None
    may_be_written_out = not feature or feature.length
    return (type(value) is list or bool(may_be_written_out)) and is_vector(value)


def _is_missing(value: Any, kind: str | None, name: str) -> bool:
    if kind in (None, "categorical", "text"):
        return as_scalar(value) is None
    return all(item is None for item in FEATURE_KINDS[str(kind)].read(value, name))
