"""An archive as a file to backtest on, in which each label is as late as it really was."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamnb.archive.folder import Folder, Segment
from streamnb.archive.rows import Row, each_row, features_of, labels_of
from streamnb.archive.selection import fingerprint
from streamnb.config import ModelConfig
from streamnb.errors import InvalidFile
from streamnb.files.chunk import Chunk
from streamnb.fold import entries, former_names
from streamnb.model.options import Renames

_CHUNK_ROWS = 8192
_NO_TEXT = pa.table({})


class _Labelled(NamedTuple):
    """A row, and when it was predicted and got each of its labels, in seconds."""

    time: float
    features: str
    weight: float
    labels: list[tuple[float, Any]]


class Backtest:
    """The rows that are still learned, under the classes' present names."""

    def __init__(self, folder: Folder, config: ModelConfig | None) -> None:
        self.folder = folder
        self._segments = folder.segments()
        checkpoint = folder.read_checkpoint()
        if not checkpoint:
            raise InvalidFile(f"{folder.path} has no checkpoint yet; let the archiver run")
        live, _ = checkpoint
        given = config or live.config
        # Without `late_labels`, whose default labels are among the rows already.
        self.settings = ModelConfig.checked(
            given.model_dump(exclude={"late_labels"}, exclude_defaults=True)
        )
        from_files = live.kinds_from_files.items()
        self._declared = {
            name: kind for name, kind in from_files if not given.declarations.of(name)
        }
        self._date_order = live.model.options.date_order
        self.kinds = live.model.kinds | given.features
        self.rows_read = 0

    def chunks(self) -> Iterator[Chunk]:
        """In the order of their predictions. Unless that is the archive's, it takes memory."""
        has_any = False
        is_simple = not any("relabel" in each.header.change for each in self._segments)
        is_simple = is_simple and not any(map(_has_later_news, self._tables()))
        for chunk in self._as_stored() if is_simple else self._by_prediction():
            has_any = True
            yield chunk
        if not has_any:
            raise InvalidFile(f"{self.folder.path}: the archive has no rows yet")

    def remarks(self) -> list[str]:
        """What the user should know about the scores."""
        return ["the backtest starts from nothing, and not from the archive's snapshot"]

    def _tables(self) -> Iterator[pa.Table]:
        for each in self._segments:
            _, rows = self.folder.read(each.number)
            yield rows.filter(~np.asarray(rows["left_out"]))

    def _chunk(self, rows: Any, labels: Any, weights: list[float], **more: Any) -> Chunk:
        lines = range(self.rows_read + 1, self.rows_read + 1 + len(weights))
        self.rows_read += len(weights)
        rows = rows if isinstance(rows, list) else pa.Table.from_batches([rows])
        unusual_weights = weights if set(weights) != {1.0} else None
        chunk = Chunk(rows, labels, unusual_weights, None, _NO_TEXT, lines, **more)
        return chunk._replace(
            kinds=self.kinds, declared=self._declared, date_order=self._date_order
        )

    def _as_stored(self) -> Iterator[Chunk]:
        for table in self._tables():
            for start in range(0, len(table), _CHUNK_ROWS):
                rows = table.slice(start, _CHUNK_ROWS)
                yield self._chunk(features_of(rows), labels_of(rows), rows["weight"].to_pylist())

    def _by_prediction(self) -> Iterator[Chunk]:
        found = sorted(self._labelled(), key=lambda each: each.time)
        for start in range(0, len(found), _CHUNK_ROWS):
            some = found[start : start + _CHUNK_ROWS]
            texts = pa.table(
                {"features": pa.array([each.features for each in some], pa.large_string())}
            )
            yield self._chunk(
                features_of(texts),
                [each.labels[-1][1] for each in some],
                [each.weight for each in some],
                times=[(each.time, each.labels[-1][0]) for each in some],
                earlier_labels=[each.labels[:-1] for each in some],
            )

    def _labelled(self) -> list[_Labelled]:
        """From the newest back, so that what was taken back is known when its row is met."""
        found: list[_Labelled] = []
        predictions: dict[tuple[Any, Any], _Labelled | None] = {}
        taken_back = Counter[tuple[str, int]]()
        renames: Renames = {}
        for segment in reversed(self._segments):
            _, table = self.folder.read(segment.number)
            table = table.filter(~np.asarray(table["left_out"]))
            rows = list(zip(each_row(table), table["features"].to_pylist(), strict=True))
            # Within a correction the new label first, or it would pass for a forgetting.
            rows.sort(key=lambda each: (each[0].position, _is_new_label(each[0])))
            for row, text in reversed(rows):
                label = renames.get(former_names.key_of(row.label), row.label)
                known = row.position[0] / 1000
                if row.answer is None:
                    if label is not None and _stays(row, label, taken_back):
                        found.append(_Labelled(known, text, row.weight, [(known, label)]))
                    continue
                key = row.id, row.predicted_at
                if key not in predictions:
                    is_gone = row.is_taken_back or label is None
                    time = known if row.predicted_at is None else row.predicted_at / 1000
                    predictions[key] = None if is_gone else _Labelled(time, text, 1.0, [])
                    found += filter(None, [predictions[key]])
                prediction = predictions[key]
                if prediction and not row.is_taken_back and label is not None:
                    prediction.labels.insert(0, (known, label))
            renames = _with_change(renames, segment)
        return found[::-1]


def _is_new_label(row: Row) -> bool:
    return row.answer is not None and not row.is_taken_back


def _has_later_news(rows: pa.Table) -> bool:
    return bool(rows["answer"].null_count < len(rows) or np.asarray(rows["taken_back"]).any())


def _stays(event: Row, label: Any, taken_back: Counter[tuple[str, int]]) -> bool:
    """Whether an event is one to learn, which no later one has taken back."""
    if not event.is_taken_back and not taken_back:
        return True
    key = former_names.key_of(label), fingerprint(event.features, event.weight)
    if event.is_taken_back:
        taken_back[key] += 1
        return False
    if not taken_back[key]:
        return True
    taken_back[key] -= 1
    return False


def _with_change(later: Renames, segment: Segment) -> Renames:
    """What labels from before a segment have become, given that for those from within it."""
    if "relabel" not in segment.header.change:
        return later
    change = entries.read_entry({b"relabel": segment.header.change["relabel"].encode()})
    assert isinstance(change, entries.Relabel)
    return later | {
        former_names.key_of(old): None if new is None else later.get(former_names.key_of(new), new)
        for old, new in change.renames.items()
    }
