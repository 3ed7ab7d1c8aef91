"""Operations that inspect, save and change a served model."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamnb.client.conversation import Conversation, Steps
from streamnb.client.learning import wait
from streamnb.errors import InvalidConfig, InvalidSnapshot, NoWorker, RequestFailed
from streamnb.model.values import shown
from streamnb.wire import parts
from streamnb.wire.encoding import encode, paired
from streamnb.wire.keys import KEY_NAMES, START, position_of
from streamnb.wire.scripts import portions

if TYPE_CHECKING:
    from streamnb.config import ModelConfig
    from streamnb.model.classifier import NaiveBayes

_COUNTS = (
    "learned",
    "rejected",
    "duplicates",
    "lost",
    "labelled",
    "corrected",
    "forgotten",
    "unlearned",
)


def _nothing_yet() -> dict[str, Any]:
    numbers = dict.fromkeys((*_COUNTS, "consumed", "model_bytes"), 0)
    tables: Any = {
        name: {} for name in ("class_counts", "features", "overflow", "left_out", "refusals")
    }
    return {
        **numbers,
        **tables,
        "metrics": None,
        "config": None,
        "position": START,
        "drifts": [],
        "inputs": None,
        "decimal_comma": False,
    }


def _summary(c: Conversation) -> Steps[dict[str, Any]]:
    """A live worker's figures, or else those of the newest checkpoint."""
    facts = yield from c.facts()
    for after, patience in ((facts.last, 0.5), (None, 1.0)) if facts.workers else ():
        try:
            return dict((yield from c.ask("status", after, patience)))
        except RequestFailed:
            continue  # It has a backlog, so take what it has.
        except NoWorker:
            break
    return _nothing_yet() | dict(
        json.loads((yield from c.call(("HGET", c.keys.meta, "summary"))) or "{}")
    )


def status(c: Conversation) -> Steps[dict[str, Any]]:
    """The model's counts, metrics and health, as `streamnb status --json` prints them."""
    summary, keys = (yield from _summary(c)), c.keys
    facts = yield from c.facts(summary["position"], summary["consumed"])
    dead, unsettled, early = yield [
        *(("XLEN", stream) for stream in (keys.dead, keys.labels)),
        ("ZCARD", keys.key("early_since")),
    ]
    checkpoint = {
        "position": facts.position,
        "age_seconds": facts.checkpoint_age,
        "bytes": facts.number("size"),
    }
    consumed = summary.pop("consumed")
    del summary["refusals"]
    behind = facts.added - (0 if facts.verdict == "replaced" else min(consumed, facts.added))
    lag = max(facts.now - position_of(facts.following)[0], 0) if facts.following else 0
    return {
        "model": keys.model,
        **summary,
        "backlog": behind + unsettled,
        "lag_seconds": lag / 1000,
        "workers": [
            {"name": name, "troubles": {}, **each} for name, each in sorted(facts.workers.items())
        ],
        "checkpoint": checkpoint if facts.origin else None,
        "dead_letters": dead,
        "dead_letters_dropped": facts.number("dead_dropped"),
        "waiting_predictions": facts.waiting,
        "prediction_bytes": max(facts.number("remembered"), 0),
        "predictions_dropped": facts.number("predictions_dropped"),
        "waiting_labels": early,
        "expired": facts.number("expired"),
    }


def snapshot_bytes(c: Conversation, id: str | None = None) -> Steps[bytes]:
    """The bytes of `snapshot`, which are a file that `NaiveBayes.load` opens."""
    if id is not None:
        data = yield from parts.fetch(c.keys, ("HGET", c.keys.key("snapshots"), id))
        if data is None:
            raise InvalidSnapshot(
                f"there is no snapshot {shown(id)}; `streamnb snapshot list` shows them"
            )
        return bytes(data)
    facts = yield from c.facts()
    if not facts.following and facts.origin:
        with contextlib.suppress(InvalidSnapshot):
            return (yield from _checkpoint(c))
    yield from wait(c, facts.last)
    yield from c.ask("checkpoint", facts.last, timeout=max(c.timeout, 60))
    return (yield from _checkpoint(c))


def _checkpoint(c: Conversation) -> Steps[bytes]:
    from streamnb.model.container import unpack

    data = bytes((yield from parts.fetch(c.keys, ("GET", c.keys.key("snapshot")))) or b"")
    try:
        unpack(data)
    except InvalidSnapshot:
        yield from c.run("damaged")
        raise
    return data


def snapshot(c: Conversation, id: str | None = None) -> Steps["NaiveBayes"]:
    """The live model with all that was sent so far, or a snapshot from its history."""
    from streamnb.model.classifier import NaiveBayes

    return NaiveBayes.from_bytes((yield from snapshot_bytes(c, id)))


def snapshots(c: Conversation) -> Steps[list[dict[str, Any]]]:
    """The history, newest first."""
    times = paired((yield from c.call(("ZREVRANGE", c.keys.key("history"), 0, -1, "WITHSCORES"))))
    if not times:
        return []
    abouts = yield from c.call(
        ("HMGET", c.keys.key("snapshots"), *(id + b":about" for id in times))
    )
    found = zip(times.items(), abouts, strict=True)
    return [
        {"id": id.decode(), "time": float(ms) / 1000, **json.loads(about)}
        for (id, ms), about in found
        if about
    ]


def change(c: Conversation, field: str, value: bytes, *more: str) -> Steps[str]:
    """Append a change. If a worker is alive, wait for it, and raise if it is refused."""
    position: str = (yield from c.run("change", field, value, *c.stamp(), *more)).decode()
    if (yield from c.facts()).workers:
        try:
            yield from wait(c, position)
        except NoWorker:
            return position
        if reason := (yield from c.ask("status", position))["refusals"].get(position):
            raise (InvalidSnapshot if field == "restore" else InvalidConfig)(reason)
    return position


def restore(c: Conversation, source: "NaiveBayes | bytes | str | os.PathLike[str]") -> Steps[str]:
    """Replace the live model with a model or a snapshot file. The old one goes to the history."""
    from streamnb.config import MAX_MODEL_BYTES
    from streamnb.model.container import unpack

    if isinstance(source, str | os.PathLike):
        source = Path(source).read_bytes()
    data = source if isinstance(source, bytes) else source.to_bytes()
    if len(data) > MAX_MODEL_BYTES + 2**26:
        raise InvalidSnapshot(f"the snapshot's {len(data):,} bytes are more than a worker serves")
    unpack(data)
    return (yield from change(c, "restore", (yield from parts.store(c.keys, [data], "restore"))))


def configure(
    c: Conversation, config: "ModelConfig | Mapping[str, Any]", *, drop: Iterable[str] = ()
) -> Steps[str]:
    """Replace the model's settings. Only features in `drop` may lose their statistics by it."""
    from streamnb.config import ModelConfig

    request = {"config": ModelConfig.checked(config).model_dump(), "drop": list(drop)}
    return (yield from change(c, "configure", encode(request)))


def relabel(c: Conversation, changes: Mapping[Any, Any]) -> Steps[str]:
    """Rename, merge or with None retire classes. The old model goes to the history."""
    from streamnb.model.options import checked_renames

    return (yield from change(c, "relabel", encode(checked_renames(changes))))


def reset(c: Conversation) -> Steps[str]:
    """Forget everything learned but keep the settings. The old model goes to the history."""
    return (yield from change(c, "reset", b""))


def delete(c: Conversation) -> Steps[bool]:
    """Remove the model and everything about it from Redis. False if there was nothing."""
    return bool((yield from c.run("delete", *KEY_NAMES, more_keys=KEY_NAMES)))


def dead_letters(c: Conversation, limit: int = 100) -> Steps[list[dict[str, str]]]:
    """The newest refused entries, each with its `id`, `source`, `reason`, `kind` and `data`."""
    letters = []
    found = yield from c.call(("XREVRANGE", c.keys.dead, "+", "-", "COUNT", limit))
    for id, (kind, data, _, reason, _, source) in found:
        data = f"({len(data):,} bytes)".encode() if kind == b"arrow" else data
        texts = (value.decode(errors="replace") for value in (id, source, reason, kind, data))
        letters.append(dict(zip(("id", "source", "reason", "kind", "data"), texts, strict=True)))
    return letters


def retry_dead(c: Conversation, ids: Iterable[str] | None = None) -> Steps[int]:
    """Send dead letters through again, by default all, and give how many went."""
    if ids is not None:
        checked = [f"{ms}-{sequence}" for ms, sequence in map(position_of, ids)]
        moved = 0
        for some in portions([id] for id in checked):
            moved += yield from c.run("retry", *some)
        return moved
    # Only up to the present end, as letters that fail again come back.
    newest = yield from c.call(("XREVRANGE", c.keys.dead, "+", "-", "COUNT", 1))
    moved, start = 0, b"-"
    while newest and (
        page := (yield from c.call(("XRANGE", c.keys.dead, start, newest[0][0], "COUNT", 200)))
    ):
        moved += yield from c.run("retry", *(id for id, _ in page))
        start = b"(" + page[-1][0]
    return moved
