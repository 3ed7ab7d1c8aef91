"""How well a model's answers matched the labels that came, overall and recently."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from streamnb.metrics import ranking, summaries, tally
from streamnb.metrics.drift import Drift
from streamnb.metrics.summaries import RETIRED, RankedClass
from streamnb.model.container import Contents
from streamnb.model.options import Renames, renamed
from streamnb.model.results import Scored
from streamnb.model.values import ABSTAINED, NO_ANSWER
from streamnb.native.arrays import Array


class Given(NamedTuple):
    """An answer, and the label that came later. `key` stands for the prediction's id."""

    proba: Mapping[str, float]
    answer: str | None
    truth: str
    key: int
    retract: bool


def _classes_of(given: Given) -> tuple[str, ...]:
    return tuple(given.proba) if given.truth in given.proba else (*given.proba, given.truth)


def _choice_of(given: Given, index: Mapping[str, int]) -> int:
    if given.answer is not None:
        return index[given.answer]
    return ABSTAINED if given.proba else NO_ANSWER


def _as_scored(answers: list[Given], names: list[str]) -> Scored:
    """Answers that all have these classes, as the arrays that a model would have given."""
    index = {name: c for c, name in enumerate(names)}
    proba = np.array([[each.proba.get(name, 0.0) for name in names] for each in answers])
    choices = np.array([_choice_of(each, index) for each in answers], np.int32)
    truths = np.array([index[each.truth] for each in answers], np.int32)
    return Scored(proba, choices, truths, names)


def relabelled_answer(
    proba: Mapping[str, float], answer: str | None, renames: Renames
) -> tuple[dict[str, float], str | None]:
    """An earlier answer under the classes' new names. Merged classes add their probabilities."""
    pooled: dict[str, float] = {}
    for name, p in proba.items():
        new = renamed(name, renames) or RETIRED
        pooled[new] = pooled.get(new, 0.0) + p
    if answer is None:
        return pooled, None
    return pooled, renamed(answer, renames) or RETIRED


class Metrics:
    """Running scores of a model's answers, in memory that does not grow with the rows.

    Its state depends on the rows and their order alone, however they were batched. It numbers
    the classes by itself, in the order in which it meets them.
    """

    def __init__(self, classes: list[str] | None = None) -> None:
        self.classes = {name: index for index, name in enumerate(classes or [])}
        self.drift = Drift()
        self._tally = tally.new_tally()
        self._make_room(np.zeros(0, tally.PAIR))
        self._mapped_names: list[str] = []
        """The classes of the latest rows, in their model's order."""
        self._mapped_indices: Array = np.zeros(0, np.int64)
        """The number of each in `classes`."""

    def record(self, parts: Iterable[Scored], late: bool = False) -> list[int]:
        """Score rows against their labels. Gives the rows at which the error rate rose."""
        modes = [(tally.LATE if late else tally.LIVE, 0)]
        rises = []
        start = 0
        for part in parts:
            rises += [start + row for row in self._record(part, modes)]
            start += len(part.truths)
        return rises

    def record_answers(self, answers: Iterable[Given]) -> list[int]:
        """Score, or retract, answers that were given earlier. Gives those at which errors rose."""
        rises = []
        start = 0
        for names, group in itertools.groupby(answers, _classes_of):
            some = list(group)
            modes = [(tally.RETRACT if each.retract else tally.LATE, each.key) for each in some]
            rises += [start + row for row in self._record(_as_scored(some, list(names)), modes)]
            start += len(some)
        return rises

    def _record(self, part: Scored, modes: list[tuple[int, int]]) -> list[int]:
        proba, choices, truths, names = part
        if names != self._mapped_names:
            # Not all the names: the model may know classes from rows that come later in its batch.
            last_likely = np.flatnonzero(proba.any(axis=0)).max(initial=0)
            last_used = max(truths.max(), last_likely, choices.max())
            self._map(names[: last_used + 1])
        row_modes = np.array(modes, tally.ROW_MODE)
        classes = self._mapped_indices
        blocks = tally.add_rows(self._tally, proba, choices, truths, classes, row_modes)
        return [int(blocks["last_row"][i]) for i in self.drift.rises(blocks["errors"].tolist())]

    def relabelled(self, renames: Renames) -> Self:
        """A copy that has followed the model in renaming, merging and retiring classes.

        Rows of a retired class leave the confusion matrix. Past losses stay as they were. Merging
        or retiring starts the ranking afresh, as the probabilities are no longer known.
        """
        copy = self.from_contents(self.to_contents())
        copy._relabel(renames)
        return copy

    def _relabel(self, renames: Renames) -> None:
        names = [renamed(name, renames) or RETIRED for name in self.classes]
        self.classes = {name: index for index, name in enumerate(dict.fromkeys(names))}
        # By old class: its new number, and whether it is not retired.
        new = np.array([self.classes[name] for name in names], np.int64)
        stays = np.array([name != RETIRED for name in names], bool)

        old = self._tally
        pairs = tally.confusion_pairs(old.confusion)
        by_class = self._pooled_class_totals(pairs, new, stays)
        labels = np.bincount(new, old.labels * stays, len(self.classes)).astype(np.int64)
        if names:
            recent = old.recent
            recent["valid"] &= stays[recent["truth"]]
            recent["truth"] = new[recent["truth"]]
            recent["answer"] = np.append(new, ABSTAINED)[recent["answer"]]  # Which is -1.
            old.progress["previous"] = new[old.progress["previous"]]
            old.progress["majority"] = labels.argmax()
        ranks = old.ranks
        has_merged = len(self.classes) < len(names)
        if has_merged or None in renames.values():
            ranks = ranks[:0]
            old.progress["ranked"] = 0

        totals = old.totals._replace(classes=by_class)
        recent_proba = np.zeros((len(old.recent), min(len(self.classes), tally.RECENT_CLASSES)))
        for c, column in enumerate(old.recent_proba.T):
            recent_proba[:, new[c]] += column
        self._tally = old._replace(
            totals=totals, labels=labels, ranks=ranks, recent_proba=recent_proba
        )
        kept = pairs[stays[pairs["truth"]]]
        self._make_room(tally.new_pairs(new[kept["truth"]], new[kept["answer"]], kept["rows"]))
        self._mapped_names = []
        self._mapped_indices = np.zeros(0, np.int64)

    def _pooled_class_totals(self, pairs: Array, new: Array, stays: Array) -> Array:
        """The totals of the new classes, from those of the old ones and their confusions."""
        pooled = np.zeros(len(self.classes), tally.CLASS_TOTALS)
        for field in tally.CLASS_TOTALS.names or ():
            np.add.at(pooled[field], new, self._tally.totals.classes[field])
        truths = pairs["truth"]
        answers = pairs["answer"]
        of_retired = pairs[~stays[truths]]
        np.subtract.at(pooled["given"], new[of_retired["answer"]], of_retired["rows"])
        now_right = pairs[(truths != answers) & (new[truths] == new[answers])]
        np.add.at(pooled["right"], new[now_right["answer"]], now_right["rows"])
        if RETIRED in self.classes:
            for field in ("support", "abstentions", "right"):
                pooled[field][self.classes[RETIRED]] = 0
        return pooled

    def answer_shares(self) -> dict[str, float]:
        """Each class's share of the answers that were scored."""
        given = self._tally.totals.classes["given"]
        shares = given / max(given.sum(), 1)
        return dict(zip(self.classes, shares.tolist(), strict=True))

    def headline(self) -> dict[str, Any]:
        """The single figures of `overall`, without its tables."""
        return summaries.headline(self._tally.totals)

    def overall(self, costs: summaries.Costs | None = None) -> dict[str, Any]:
        """The figures and tables of all rows so far. With `costs`, each threshold has its cost."""
        names = list(self.classes)
        pairs = tally.confusion_pairs(self._tally.confusion)
        summary = summaries.summary(self._tally.totals, pairs, names)
        roc_auc = np.full(len(names), np.nan)
        average_precision = np.full(len(names), np.nan)
        ranking.areas(self._tally.ranks.ravel(), self._ranked_rows(), roc_auc, average_precision)
        for name, figures in summary["classes"].items():
            c = self.classes[name]
            figures["roc_auc"] = _none_if_nan(roc_auc[c])
            figures["average_precision"] = _none_if_nan(average_precision[c])
        return summary | {"thresholds": self.thresholds(summary["classes"], costs)}

    def thresholds(
        self,
        classes: Mapping[str, Any],
        costs: summaries.Costs | None,
        shares: Any = ranking.SHARES,
    ) -> dict[str, Any] | None:
        """With two classes, what flagging each share of the rows as the rarer one would give."""
        if len(classes) != 2:
            return None
        rare, other = sorted(classes, key=lambda name: (classes[name]["support"], name))
        c = self.classes[rare]
        rows = self._ranked_rows()
        own = int(ranking.histogram_of(self._tally.ranks, c)[:, ranking.OWN].sum())
        cuts = ranking.cuts(self._tally.ranks, c, rows, shares)
        return summaries.thresholds(
            cuts, RankedClass(rare, own), RankedClass(other, rows - own), costs
        )

    def recent(self) -> dict[str, Any]:
        """The figures and tables of the latest rows."""
        outcomes = self._tally.recent
        totals = tally.new_totals(len(self.classes))
        tally.add_up(totals, outcomes)
        answered = outcomes[(outcomes["valid"] > 0) & (outcomes["answer"] >= 0)]
        keys = answered["truth"].astype(np.int64) << 32 | answered["answer"]
        distinct, rows = np.unique(keys, return_counts=True)
        truths, answers = np.divmod(distinct, 2**32)
        pairs = tally.new_pairs(truths, answers, rows)
        summary = summaries.summary(totals, pairs, list(self.classes))
        # Rows from before an upgrade have no probabilities.
        is_ranked = (outcomes["valid"] > 0) & self._tally.recent_proba.any(axis=1)
        proba = self._tally.recent_proba[is_ranked]
        for name, figures in summary["classes"].items():
            c = self.classes[name]
            areas: tuple[float | None, float | None] = None, None
            if c < proba.shape[1]:
                areas = ranking.exact_areas(proba[:, c], outcomes["truth"][is_ranked] == c)
            figures["roc_auc"], figures["average_precision"] = areas
        return summary

    def _ranked_rows(self) -> int:
        return int(self._tally.progress["ranked"][0])

    def _map(self, names: list[str]) -> None:
        """Look up a model's classes, and add those that are new."""
        if names != self._mapped_names[: len(names)]:
            indices = [self.classes.setdefault(name, len(self.classes)) for name in names]
            self._mapped_indices = np.array(indices, np.int64)
            self._mapped_names = names
            if len(self.classes) > len(self._tally.labels):
                self._make_room()

    def _make_room(self, pairs: Array | None = None) -> None:
        """Grow to hold all classes. If `pairs` are given, they replace the confusion matrix."""
        old = self._tally
        size = len(self.classes)
        most_pairs = min(size * size, tally.MOST_PAIRS)
        if pairs is not None:
            most_pairs = max(most_pairs, len(pairs))
        elif len(old.confusion) < 2 * most_pairs:  # A hash table slows down past half full.
            pairs = tally.confusion_pairs(old.confusion)
        confusion = old.confusion
        if pairs is not None:
            confusion = np.zeros(2 << most_pairs.bit_length(), tally.BUCKET)
        self._tally = old._replace(
            totals=old.totals._replace(classes=_grown(old.totals.classes, size)),
            labels=_grown(old.labels, size),
            recent_proba=_widened(old.recent_proba, min(size, tally.RECENT_CLASSES)),
            confusion=confusion,
            ranks=ranking.with_room(old.ranks, size),
        )
        if pairs is not None:
            tally.fill_confusion(self._tally, pairs)

    def _stored_views(self) -> dict[str, Array]:
        """The arrays that are stored as they are, by name. Writing to one changes the tally."""
        totals = self._tally.totals
        views = {
            "classes": _as_matrix(totals.classes),
            "calibration": _as_matrix(totals.calibration),
            "coverage": _as_matrix(totals.coverage),
            "labels": self._tally.labels,
        }
        groups = {
            "sums": totals.sums,
            "progress": self._tally.progress,
            "recent": self._tally.recent,
        }
        for group, records in groups.items():
            for field in records.dtype.names or ():
                views[f"{group}.{field}"] = records[field]
        return views

    def to_contents(self) -> Contents:
        """A copy of the whole state, for a checkpoint."""
        arrays = {name: view.copy() for name, view in self._stored_views().items()}
        rows_kept = min(int(self._tally.progress["outcomes"][0]), tally.RECENT)
        arrays["recent_proba"] = self._tally.recent_proba[:rows_kept].copy()
        arrays["errors"] = np.array(self.drift.errors, np.int32)
        arrays["confusion"] = _as_matrix(tally.confusion_pairs(self._tally.confusion))
        # Most bins are empty, so only the others are stored, each after its index.
        filled = ranking.filled_bins(self._tally.ranks)
        arrays["ranks"] = np.column_stack([filled, self._tally.ranks[filled]])
        return {"classes": list(self.classes)}, arrays

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        """The metrics that `to_contents` was called on."""
        header, arrays = contents
        metrics = cls(header["classes"])
        for name, view in metrics._stored_views().items():
            view[...] = arrays[name]
        rows, classes = arrays["recent_proba"].shape
        metrics._tally.recent_proba[:rows, :classes] = arrays["recent_proba"]
        metrics.drift = Drift(arrays["errors"].tolist())
        metrics._make_room(tally.new_pairs(*arrays["confusion"].T))
        filled = arrays["ranks"][:, 0]
        metrics._tally.ranks[filled] = arrays["ranks"][:, 1:]
        return metrics


def _none_if_nan(number: float) -> float | None:
    return None if math.isnan(number) else float(number)


def _as_matrix(records: Array) -> Array:
    """A view of records whose fields are of one type, with a column for each field."""
    fields = records.dtype.names or ()
    return records.view(records.dtype[0]).reshape(len(records), len(fields))


def _widened(matrix: Array, columns: int) -> Array:
    return np.pad(matrix, [(0, 0), (0, columns - matrix.shape[1])])


def _grown(array: Array, length: int) -> Array:
    grown = np.zeros(length, array.dtype)
    grown[: len(array)] = array
    return grown
