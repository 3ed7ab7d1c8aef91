"""A served model as the docs describe it, by keeping every row. It knows nothing of positions."""

import copy
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Row:
    who: str
    """Its one feature, which no other row has."""
    label: str
    weight: float = 1.0
    is_stuck: bool = False
    """The half-life has changed, so it cannot be taken back."""
    is_replaced: bool = False


@dataclass
class EveryRow:
    half_life: float | None = None
    rows: list = field(default_factory=list)
    classes: set = field(default_factory=set)
    former: dict = field(default_factory=dict)
    event_ids: set = field(default_factory=set)
    files: dict = field(default_factory=dict)
    """Whether each is learned, or taken back."""
    ignores_ids: bool = False
    never_faded: bool = True
    within_reach: set = field(default_factory=set)
    """The predictions whose labels have all come since the last reset or restore."""

    def copy(self):
        return copy.deepcopy(self)

    def counts(self):
        counts = Counter()
        for row in self.rows:
            counts[row.who, row.label] += row.weight
        return {key: weight for key, weight in counts.items() if weight > 1e-9}

    def learn(self, who, label):
        label = self.former.get(label, label)
        if label is None:
            return False
        for row in self.rows if self.half_life else ():
            row.weight *= 0.5 ** (1 / self.half_life)
        self.never_faded &= not self.half_life
        self.rows.append(Row(who, label))
        self.classes.add(label)
        return True

    def unlearn(self, who, label):
        label = self.former.get(label, label)
        if self.counts().get((who, label), 0) > 1 - 1e-9:
            self.rows.append(Row(who, label, -1.0))

    def feed(self, name, rows, unlearn):
        self.ignores_ids |= not unlearn and not self.files.get(name)
        if self.files.get(name) != (not unlearn):
            for row in rows:
                (self.unlearn if unlearn else self.learn)(*row)
        self.files[name] = not unlearn

    def label(self, who, label):
        label = self.former.get(label, label)
        held = [row.label for row in self.rows if row.who == who and not row.is_replaced]
        if label is not None and held != [label]:
            self.forget(who)
            self.learn(who, label)

    def forget(self, who):
        """Gives whether nothing of the row is left."""
        self.rows = [row for row in self.rows if row.who != who or row.is_stuck]
        left = [row for row in self.rows if row.who == who]
        for row in left:
            row.is_replaced = True
        return not left

    def relabel(self, renames):
        """Gives whether it is accepted."""
        if not renames.keys() <= self.classes | self.former.keys():
            return False
        of_classes = {old: new for old, new in renames.items() if old in self.classes}
        for row in self.rows:
            row.label = of_classes.get(row.label, row.label)
        self.rows = [row for row in self.rows if row.label]
        self.classes = {of_classes.get(name, name) for name in self.classes} - {None}
        former = {old: renames.get(new, new) for old, new in self.former.items()} | renames
        taken = {*self.classes, *renames.values()}
        self.former = {old: new for old, new in former.items() if old not in taken}
        return True

    def set_half_life(self, half_life):
        for row in self.rows:
            row.is_stuck |= bool(self.half_life) and half_life != self.half_life
        self.half_life = half_life
        self.never_faded &= not half_life

    def merge(self, other):
        other = other.copy()
        other.set_half_life(self.half_life)
        self.rows += other.rows
        self.classes |= other.classes
        self.event_ids |= other.event_ids
        former = other.former | self.former
        self.former = {old: new for old, new in former.items() if old not in self.classes}
        for name, is_learned in other.files.items():
            self.files[name] = is_learned or self.files.get(name, False)
