"""The keys of the dicts that a client gives back. At run time they are ordinary dicts.

A field typed `X | MaybeNone` is None in the case that its docstring names. Unlike `X | None`,
that lets a type checker accept `status["metrics"]["overall"]` without a test first.
"""

from typing import Any, NotRequired, TypeAlias, TypedDict

from streamnb.model.values import Kind, Label

MaybeNone: TypeAlias = Any


class ShareReport(TypedDict):
    """What one number, category or word adds to the log odds."""

    feature: str
    value: str | float | None
    log_odds: float


class ExplanationReport(TypedDict):
    """Why `label` beat `runner_up`: `prior` and the `shares`, largest first, make `log_odds`."""

    label: Label | None
    runner_up: Label | None
    log_odds: float
    prior: float
    shares: list[ShareReport]
    ignored: dict[str, str]
    unseen_words: dict[str, list[str]]


class ClassMetrics(TypedDict):
    """How well one class was answered."""

    precision: float | None
    recall: float | None
    support: int
    """Rows that had this label."""
    answers: int
    """Rows that got this answer."""
    roc_auc: float | None
    average_precision: float | None


class CalibrationBin(TypedDict):
    """Rows that were answered with about the same confidence, and how many were right."""

    rows: int
    confidence: float
    accuracy: float


class CoverageLevel(TypedDict):
    """What abstaining below `min_confidence` would give."""

    min_confidence: float
    answered: float
    accuracy: float


class Threshold(TypedDict):
    """What flagging the rows above a probability would give. `cost` needs costs in the settings."""

    flagged: float | None
    threshold: float
    precision: float | None
    recall: float | None
    cost: NotRequired[float]


Thresholds = TypedDict("Thresholds", {"class": str, "rows": list[Threshold]})
"""The rarer of two classes, and some thresholds for flagging it."""


class Metrics(TypedDict):
    """How rows were answered before their labels were learned. A ratio of no rows is None."""

    scored: int
    abstained: int
    accuracy: float | None
    top_3_accuracy: float | None
    macro_f1: float | None
    log_loss: float | None
    calibration_error: float | None
    majority_accuracy: float | None
    """That of always answering the commonest label so far."""
    previous_accuracy: float | None
    """That of always repeating the last label."""
    classes: dict[str, ClassMetrics]
    confusion: dict[str, dict[str, int]]
    """Rows by label, and then by answer."""
    calibration: list[CalibrationBin]
    coverage: list[CoverageLevel]


class OverallMetrics(Metrics):
    """The metrics of the model's whole life."""

    thresholds: Thresholds | MaybeNone
    """None unless there are two classes."""


class MetricsByPeriod(TypedDict):
    """The metrics of all rows, and of the latest."""

    overall: OverallMetrics
    recent: Metrics


class Drift(TypedDict):
    """Where and when the error rate rose."""

    position: str
    time: float


class InputFigures(TypedDict):
    """One feature in recent requests, beside the same in the rows that were learned."""

    missing: float
    learned_missing: float | None
    unseen: float | None
    learned_unseen: float | None
    shift: float | None
    outside: float | None


class InputWarning(TypedDict):
    """A feature that looks broken, or with None a change in the answers."""

    feature: str | None
    text: str


class Inputs(TypedDict):
    """Recent requests, compared with what was learned."""

    rows: int
    abstained: float
    answers: dict[str, float]
    features: dict[str, InputFigures]
    warnings: list[InputWarning]


class WorkerReport(TypedDict):
    """What a live worker last said of itself."""

    name: str
    seen: int
    """When, in milliseconds by Redis's clock."""
    position: str
    backlog: int
    learned_per_second: float
    answered_per_second: float
    troubles: dict[str, str]
    """Why it cannot learn or store, if so."""
    format: NotRequired[int]
    """That of the checkpoints which it writes. Releases up to 0.2.0 do not say."""
    on_roster: NotRequired[bool]
    """Present for a worker of many models."""


class CheckpointReport(TypedDict):
    """The newest checkpoint."""

    position: str
    age_seconds: float
    bytes: int


class ArchiveReport(TypedDict):
    """A model's archive, as its archiver last reported."""

    directory: str
    is_running: bool
    position: str | None
    """From where Redis keeps the log for it. None if it has fallen too far behind for that."""
    gaps: list[str]
    """The positions at which its latest gaps end."""


class Status(TypedDict):
    """The result of `Client.status`."""

    model: str
    learned: int
    rejected: int
    duplicates: int
    lost: int
    labelled: int
    corrected: int
    forgotten: int
    unlearned: int
    position: str
    class_counts: dict[str, float]
    former_names: dict[str, Label | None]
    """What a label under a class's former name is learned as, or None if it was retired."""
    brought_back: int
    """Forgotten rows that a restore has brought back."""
    features: dict[str, Kind]
    declared: list[str]
    """The features, objects and patterns whose kinds the settings or a fed file have fixed."""
    mixed: dict[str, list[Kind]]
    """The kinds of each undeclared feature that has had values of several."""
    keyed_by_ids: dict[str, int]
    """The objects whose keys look like ids, each with its number of features."""
    date_order: str | None
    overflow: dict[str, int]
    """By feature, how many values were kept out, by a limit or as ids that never repeat."""
    left_out: dict[str, int]
    """By feature, how many values could not be used."""
    decimal_comma: bool
    model_bytes: int
    metrics: MetricsByPeriod | MaybeNone
    """None until a worker has created the model."""
    drifts: list[Drift]
    config: dict[str, Any] | MaybeNone
    """None until a worker has created the model."""
    inputs: Inputs | None
    backlog: int
    """Entries of the log, and late labels, that wait for a worker."""
    lag_seconds: float
    """How long the oldest entry that is not learned has waited."""
    workers: list[WorkerReport]
    checkpoint: CheckpointReport | MaybeNone
    """None until a worker has created the model."""
    archive: ArchiveReport | None
    dead_letters: int
    dead_letters_dropped: int
    waiting_predictions: int
    """Remembered predictions that have no label yet."""
    prediction_bytes: int
    predictions_dropped: int
    waiting_labels: int
    """Labels that came before their prediction."""
    expired: int


class GivenAnswer(TypedDict):
    """What the model answered when a prediction was made."""

    label: Label | None
    proba: dict[str, float]


class GivenLabel(TypedDict):
    """A late label, and its place in the log."""

    label: Label
    position: str


class Prediction(TypedDict):
    """A row, and the answer that it got."""

    features: dict[str, Any]
    answer: GivenAnswer
    time: float | MaybeNone
    """In seconds since 1970. A prediction that an old release stored may have None."""
    position: str | MaybeNone
    """How far the model had learned. A prediction that an old release stored has None."""


class RememberedPrediction(Prediction):
    """The result of `Client.lookup`: the id's latest prediction, which a label teaches."""

    labels: list[GivenLabel]
    """Oldest first, so the last one counts."""
    earlier: list[Prediction]
    """Those that it has replaced, oldest first: the first, and up to 7 more of the latest."""


class WaitingPrediction(RememberedPrediction):
    """One of the results of `Client.unlabelled`."""

    id: str
    margin: float
    """The probability of its likeliest class, less that of the next."""


class SnapshotReport(TypedDict):
    """One model of the history, as `Client.snapshots` lists it."""

    id: str
    time: float
    """In seconds since 1970."""
    reason: str
    learned: int
    bytes: int


class DeadLetter(TypedDict):
    """A refused entry, as `Client.dead_letters` lists it."""

    id: str
    source: str
    """The position of the entry that was refused."""
    reason: str
    kind: str
    """The name of the entry's field, such as "json"."""
    data: str
