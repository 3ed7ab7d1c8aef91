"""Operations that inspect and change a served model."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from streamnb.client.conversation import Conversation, Steps
from streamnb.client.learning import wait
from streamnb.client.reports import Status
from streamnb.errors import InvalidConfig, InvalidSnapshot, NoWorker, RequestFailed
from streamnb.fold.counters import COUNTERS
from streamnb.wire import parts
from streamnb.wire.encoding import encode
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import KEY_NAMES, START, position_of

if TYPE_CHECKING:
    from streamnb.config import ModelConfig
    from streamnb.model.classifier import NaiveBayes

_COUNTS = ("learned", *COUNTERS)
_RESTART_SECONDS = 2


def _nothing_yet() -> dict[str, Any]:
    """The summary of a model that no worker has created."""
    return {
        **dict.fromkeys(_COUNTS, 0),
        "consumed": 0,
        "model_bytes": 0,
        "class_counts": {},
        "former_names": {},
        "brought_back": 0,
        "features": {},
        "declared": [],
        "mixed": {},
        "keyed_by_ids": {},
        "date_order": None,
        "overflow": {},
        "left_out": {},
        "refusals": {},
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
    if facts.workers:
        for after, patience in ((facts.last, 0.5), (None, 1.0)):
            try:
                summary: dict[str, Any] = yield from c.ask("status", after, patience)
                return _nothing_yet() | summary  # An older worker's lacks some fields.
            except RequestFailed:
                continue  # It has a backlog, so take what it has.
            except NoWorker:
                break
    stored = yield from c.call(("HGET", c.keys.meta, "summary"))
    return _nothing_yet() | dict(json.loads(stored or "{}"))


def _unread_entries(facts: RedisFacts, consumed: int) -> int:
    if facts.verdict == "replaced":  # What was consumed belonged to an earlier stream.
        return facts.added
    return max(facts.added - consumed, 0)


def _lag_seconds(facts: RedisFacts) -> float:
    """The age of the first unread entry, whose id starts with its time."""
    if not facts.following:
        return 0.0
    added_at, _ = position_of(facts.following)
    return max(facts.now - added_at, 0) / 1000


def status(c: Conversation) -> Steps[Status]:
    """Read the model's counts, metrics and health, as `streamnb status --json` prints them.

    Without a live worker, the counts and metrics are those of the newest checkpoint.

    Returns
    -------
    Status
        A dict with `learned`, `metrics`, `backlog`, `workers` and more.
        `streamnb.client.reports.Status` lists its keys.
    """
    keys = c.keys
    summary = yield from _summary(c)
    consumed = summary.pop("consumed")
    del summary["refusals"]
    facts = yield from c.facts(summary["position"], consumed)
    dead, queued_labels, early_labels = yield [
        ("XLEN", keys.dead),
        ("XLEN", keys.labels),
        ("ZCARD", keys.key("early_since")),
    ]
    checkpoint = {
        "position": facts.position,
        "age_seconds": facts.checkpoint_age,
        "bytes": facts.number("size"),
    }
    workers = sorted(facts.workers.items())
    report = {
        "model": keys.model,
        **summary,
        "backlog": _unread_entries(facts, consumed) + queued_labels,
        "lag_seconds": _lag_seconds(facts),
        "workers": [{"name": name, "troubles": {}, **each} for name, each in workers],
        "checkpoint": checkpoint if facts.origin else None,
        "archive": facts.archive(),
        "dead_letters": dead,
        "dead_letters_dropped": facts.number("dead_dropped"),
        "waiting_predictions": facts.waiting,
        "prediction_bytes": max(facts.number("remembered"), 0),
        "predictions_dropped": facts.number("predictions_dropped"),
        "waiting_labels": early_labels,
        "expired": facts.number("expired"),
    }
    return cast(Status, report)


def change(c: Conversation, field: str, value: bytes, *more: str) -> Steps[str]:
    """Append a change. If a worker is alive, wait for it, and raise if it is refused."""
    entry_id = yield from c.run("change", field, value, *c.stamp(), *more)
    refusal = InvalidSnapshot if field == "restore" else InvalidConfig
    return (yield from await_change(c, entry_id.decode(), refusal))


def await_change(c: Conversation, position: str, refusal: type[Exception]) -> Steps[str]:
    """If a worker is alive, wait for the change at a position, and raise if it is refused."""
    facts = yield from c.facts()
    patience = None
    if not facts.workers and not (yield from c.is_on_roster()):
        if facts.origin or not facts.deleted:
            return position
        patience = _RESTART_SECONDS  # Its worker, if it has one, shows no life until it is needed.
    try:
        yield from wait(c, position, patience)
    except NoWorker:
        return position
    summary = yield from c.ask("status", position)
    reason = summary["refusals"].get(position)
    if reason:
        raise refusal(reason)
    return position


def restore(c: Conversation, source: "NaiveBayes | bytes | str | os.PathLike[str]") -> Steps[str]:
    """Replace the live model and its settings. The old model goes to the history.

    Parameters
    ----------
    source
        A model, a snapshot's bytes, or the path of a snapshot file.

    Returns
    -------
    str
        The change's position in the log. If a worker is alive, it has made the change.

    Raises
    ------
    InvalidSnapshot
        If it is damaged or too large, or a worker refuses it.
    OSError
        If the file cannot be read.
    """
    from streamnb.config import MAX_MODEL_BYTES
    from streamnb.model.container import unpack

    if isinstance(source, str | os.PathLike):
        source = Path(source).read_bytes()
    data = source if isinstance(source, bytes) else source.to_bytes()
    if len(data) > MAX_MODEL_BYTES + 2**26:
        raise InvalidSnapshot(f"the snapshot's {len(data):,} bytes are more than a worker serves")
    unpack(data)  # Raises for a damaged file, before anything is sent.
    stored = yield from parts.store(c.keys, [data], "restore")
    return (yield from change(c, "restore", stored))


def configure(
    c: Conversation, config: "ModelConfig | Mapping[str, Any]", *, drop: Iterable[str] = ()
) -> Steps[str]:
    """Replace the model's settings, and keep what it has learned.

    Parameters
    ----------
    config
        The settings, as in `model.toml`. Those left out go back to their defaults.
    drop
        The features that may lose their statistics by the change. An object's name, or a pattern
        like "items.*", stands for all in it.

    Returns
    -------
    str
        The change's position in the log. If a worker is alive, it has made the change.

    Raises
    ------
    InvalidConfig
        If a setting is wrong, or a worker finds that it does not fit the model.
    """
    from streamnb.config import ModelConfig

    names = [drop] if isinstance(drop, str) else list(drop)
    request = {"config": ModelConfig.checked(config).model_dump(), "drop": names}
    return (yield from change(c, "configure", encode(request)))


def relabel(c: Conversation, changes: Mapping[Any, Any]) -> Steps[str]:
    """Rename, merge or retire classes. The old model goes to the history.

    Parameters
    ----------
    changes
        Each old label's new one. Classes that get the same label merge, and None retires a class.
        Labels that still come under an old name follow the change. To let such a name be a class
        again, give it as its own new label.

    Returns
    -------
    str
        The change's position in the log. If a worker is alive, it has made the change.

    Raises
    ------
    InvalidConfig
        If the changes are malformed, or a worker refuses them.
    """
    from streamnb.model.options import checked_renames

    return (yield from change(c, "relabel", encode(checked_renames(changes))))


def reset(c: Conversation) -> Steps[str]:
    """Forget everything learned but keep the settings. The old model goes to the history.

    Returns
    -------
    str
        The change's position in the log. If a worker is alive, it has made the change.
    """
    return (yield from change(c, "reset", b""))


def delete(c: Conversation) -> Steps[bool]:
    """Remove the model from Redis, with its log, history and remembered predictions.

    Returns
    -------
    bool
        False if there was nothing to remove.
    """
    removed = yield from c.run("delete", *KEY_NAMES, more_keys=KEY_NAMES)
    return bool(removed)
