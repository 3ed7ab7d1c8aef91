"""How well a model's answers matched the labels that came, overall and recently."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.metrics import ranking, summaries, tally
from streamnb.metrics.drift import Drift
from streamnb.metrics.summaries import RETIRED
from streamnb.model.container import Contents
from streamnb.model.options import Renames, renamed
from streamnb.model.results import Scored
from streamnb.model.values import ABSTAINED, NO_ANSWER


class Given(NamedTuple):
    """An answer, and the label that came later. `key` stands for the prediction's id."""

    proba: Mapping[str, float]
    answer: str | None
    truth: str
    key: int
    retract: bool


def _classes_of(given: Given) -> tuple[str, ...]:
    return tuple(given.proba) if given.truth in given.proba else (*given.proba, given.truth)


def relabelled_answer(
    proba: Mapping[str, float], answer: str | None, renames: Renames
) -> tuple[dict[str, float], str | None]:
    pooled: dict[str, float] = {}
    for name, p in proba.items():
        new = renamed(name, renames) or RETIRED
        pooled[new] = pooled.get(new, 0.0) + p
    return pooled, None if answer is None else renamed(answer, renames) or RETIRED


class Metrics:
    """Its state depends on the rows and their order alone, however they were batched."""

    def __init__(self, classes: list[str] | None = None) -> None:
        self.classes = {name: index for index, name in enumerate(classes or [])}
        self.drift = Drift()
        progress, recent = np.zeros(1, tally.PROGRESS), np.zeros(tally.RECENT + 1, tally.OUTCOME)
        nothing = np.zeros((0, 3), np.int64)
        self._tally = tally.Tally(
            tally.new_totals(0), progress, recent, np.zeros(0, np.int64), nothing, nothing
        )
        self._make_room(nothing)
        self._mapped: tuple[list[str], NDArray[Any]] = [], np.zeros(0, np.int64)

    def record(self, parts: Iterable[Scored], late: bool = False) -> list[int]:
        """Score rows against their labels. Gives the rows at which the error rate rose."""
        rises, start = [], 0
        for part in parts:
            rises += [
                start + row for row in self._record(part, [(tally.LATE if late else tally.LIVE, 0)])
            ]
            start += len(part.truths)
        return rises

    def _record(self, part: Scored, modes: list[tuple[int, int]]) -> list[int]:
        proba, choices, truths, names = part
        if names != self._mapped[0]:
            # Not all the names: the model may know classes from rows that come later in its batch.
            likely = np.flatnonzero(proba.any(axis=0)).max(initial=0)
            self._map(names[: max(truths.max(), likely, choices.max()) + 1])
        classes = self._mapped[1]
        blocks = np.empty((len(truths) // tally.BLOCK + 1, 2), np.int64)
        finished = tally.add_rows(
            self._tally, proba, choices, truths, classes, np.array(modes, np.int64), blocks
        )
        return [int(blocks[i, 0]) for i in self.drift.rises(blocks[:finished, 1].tolist())]

    def record_answers(self, answers: Iterable[Given]) -> list[int]:
        """Score, or retract, answers that were given earlier. Gives those at which errors rose."""
        rises, start = [], 0
        for key, group in itertools.groupby(answers, _classes_of):
            some, index = list(group), {name: c for c, name in enumerate(key)}
            proba = np.array([[each.proba.get(name, 0.0) for name in key] for each in some])
            choices = [
                index[each.answer]
                if each.answer is not None
                else ABSTAINED
                if each.proba
                else NO_ANSWER
                for each in some
            ]
            numbers = np.array([choices, [index[each.truth] for each in some]], np.int32)
            modes = [(tally.RETRACT if each.retract else tally.LATE, each.key) for each in some]
            rises += [
                start + row
                for row in self._record(Scored(proba, numbers[0], numbers[1], list(key)), modes)
            ]
            start += len(some)
        return rises

    def relabel(self, renames: Renames) -> None:
        """Rows of a retired class leave the confusion matrix. Past losses stay as they were.
        Merging or retiring starts the ranking afresh, as the probabilities are no longer known."""
        names = [renamed(name, renames) or RETIRED for name in self.classes]
        self.classes = {name: index for index, name in enumerate(dict.fromkeys(names))}
        totals, progress, recent, labels, confusion, ranks = self._tally
        new = np.array([*map(self.classes.get, names), ABSTAINED], np.int64)
        stays, triples = np.array([*map(bool, names), False]), tally.confusion_triples(confusion)
        by_class = np.zeros((len(self.classes), 4), np.int64)
        np.add.at(by_class, new[:-1], totals.classes)
        truths, answers, rows = triples.T
        np.add.at(by_class[:, tally.GIVEN], new[answers], -rows * ~stays[truths])
        np.add.at(
            by_class[:, tally.RIGHT],
            new[answers],
            rows * (new[truths] == new[answers]) * (truths != answers),
        )
        if RETIRED in self.classes:
            by_class[self.classes[RETIRED], [tally.SUPPORT, tally.ABSTENTIONS, tally.RIGHT]] = 0
        labels = np.bincount(new[:-1], labels * stays[:-1], len(self.classes)).astype(np.int64)
        recent["valid"] &= stays[recent["truth"]]
        if names:
            recent["truth"], recent["answer"] = new[recent["truth"]], new[recent["answer"]]
            progress["previous"], progress["majority"] = new[progress["previous"]], labels.argmax()
        if len(self.classes) < len(names) or None in renames.values():
            ranks, progress["ranked"] = ranks[:0], 0
        self._tally = tally.Tally(
            totals._replace(classes=by_class), progress, recent, labels, confusion, ranks
        )
        self._make_room(np.column_stack([new[truths], new[answers], rows])[stays[truths]])
        self._mapped = [], new[:0]

    def answer_shares(self) -> dict[str, float]:
        given = self._tally.totals.classes[:, tally.GIVEN]
        return dict(zip(self.classes, (given / max(given.sum(), 1)).tolist(), strict=True))

    def headline(self) -> dict[str, Any]:
        """The single figures of `overall`, without its tables."""
        return summaries.headline(self._tally.totals)

    def overall(self, costs: summaries.Costs | None = None) -> dict[str, Any]:
        t, names = self._tally, list(self.classes)
        summary = summaries.summary(t.totals, tally.confusion_triples(t.confusion), names)
        areas, rows = np.full((len(names), 2), np.nan), int(t.progress["ranked"][0])
        ranking.areas(t.ranks.ravel(), rows, areas)
        for name, pair in zip(names, areas.tolist(), strict=True):
            if name in summary["classes"]:
                figures = (None if each != each else each for each in pair)
                summary["classes"][name] |= zip(
                    ("roc_auc", "average_precision"), figures, strict=True
                )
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
        ranks, c, rows = (
            self._tally.ranks,
            self.classes[rare],
            int(self._tally.progress["ranked"][0]),
        )
        own = int(ranks[ranking.start_of(c) : ranking.start_of(c + 1), ranking.OWN].sum())
        cuts = ranking.cuts(ranks, c, rows, shares)
        return summaries.thresholds(cuts, (rare, own), (other, rows - own), costs)

    def recent(self) -> dict[str, Any]:
        totals, outcomes = tally.new_totals(len(self.classes)), self._tally.recent
        tally.add_up(totals, outcomes)
        answered = outcomes[(outcomes["valid"] > 0) & (outcomes["answer"] >= 0)]
        keys, rows = np.unique(
            answered["truth"].astype(np.int64) << 32 | answered["answer"], return_counts=True
        )
        triples = np.column_stack([*np.divmod(keys, 2**32), rows])
        return summaries.summary(totals, triples, list(self.classes))

    def _map(self, names: list[str]) -> None:
        if names != self._mapped[0][: len(names)]:
            indices = [self.classes.setdefault(name, len(self.classes)) for name in names]
            self._mapped = names, np.array(indices, np.int64)
            if len(self.classes) > len(self._tally.labels):
                self._make_room(None)

    def _make_room(self, triples: NDArray[Any] | None) -> None:
        """For all classes, and for these confusions in place of the present ones."""
        t, size = self._tally, len(self.classes)
        pairs = max(min(size * size, tally.MOST_PAIRS), 0 if triples is None else len(triples))
        if triples is None and len(t.confusion) < 2 * pairs:
            triples = tally.confusion_triples(t.confusion)
        self._tally = t = t._replace(
            totals=t.totals._replace(classes=_grown(t.totals.classes, size)),
            labels=_grown(t.labels, size),
            confusion=t.confusion
            if triples is None
            else np.zeros((2 << pairs.bit_length(), 2), np.int64),
            ranks=ranking.with_room(t.ranks, size),
        )
        if triples is not None:
            tally.fill_confusion(t, np.array(triples, order="C"))

    def _arrays(self) -> dict[str, NDArray[Any]]:
        totals, progress, recent, labels, *_ = self._tally
        groups = {"sums": totals.sums, "progress": progress, "recent": recent}
        arrays = {
            "classes": totals.classes,
            "calibration": totals.calibration,
            "coverage": totals.coverage,
            "labels": labels,
        }
        for group, records in groups.items():
            arrays |= {f"{group}.{name}": records[name] for name in records.dtype.names or ()}
        return arrays

    def to_contents(self) -> Contents:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        ranks = self._tally.ranks
        filled = ranking.filled_bins(ranks)
        return {"classes": list(self.classes)}, arrays | {
            "errors": np.array(self.drift.errors, np.int32),
            "confusion": tally.confusion_triples(self._tally.confusion),
            "ranks": np.column_stack([filled, ranks[filled]]),
        }

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        header, arrays = contents
        metrics = cls(header["classes"])
        for name, array in metrics._arrays().items():
            array[...] = arrays[name]
        metrics.drift = Drift(arrays["errors"].tolist())
        metrics._make_room(arrays["confusion"])
        metrics._tally.ranks[arrays["ranks"][:, 0]] = arrays["ranks"][:, 1:]
        return metrics


def _grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
