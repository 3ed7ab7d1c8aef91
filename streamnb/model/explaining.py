"""Why the model gave its answer: each term's exact share of the log odds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from streamnb.model.engine import Engine
from streamnb.model.kernels.layout import FIRST_NUMBER, HEADER, PREDICT, PRIOR
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.plain.explaining import list_terms
from streamnb.model.tokens import PIECE
from streamnb.model.values import Label, Row, as_scalar
from streamnb.model.weighted import explaining as weighted
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import call


@dataclass
class Share:
    """What one part of a row adds to the log odds of the answer over the runner-up."""

    feature: str
    value: str | float | None
    """The number, category, word or recent count. None for a vector, or the words a text lacks."""
    log_odds: float


@dataclass
class Explanation:
    """`prior` and the `shares`, largest first, add up to `log_odds`."""

    label: Label | None = None
    """The answer, or the likeliest class if the model abstains."""
    runner_up: Label | None = None
    log_odds: float = 0.0
    prior: float = 0.0
    shares: list[Share] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)
    unseen_words: dict[str, list[str]] = field(default_factory=dict)


_Term = tuple[list[int], Share]
"""A share, after the owners that it is the sum of. A word has its pieces' too."""


def explain(engine: Engine, x: Row) -> Explanation:
    """Score the row, and read each part's share from what the kernels leave behind."""
    schema = engine.schema
    result = Explanation()
    proba = engine.score_row(x, PREDICT, result.ignored)
    for key, value in engine.encoder.leaves(x).pairs:
        name = schema.name_of_key(key)
        if schema.options.declared_kind(name) == "ignore":
            result.ignored[name] = "declared as ignore"
        elif as_scalar(value) is None:
            result.ignored[name] = "missing"
    if not proba:
        return result
    result.label = engine.chosen_label()
    if result.label is None:
        result.label = max(proba, key=proba.__getitem__)
    if len(proba) == 1:
        return result
    record = engine.encoder.encode(x, 0, 1.0, [])
    terms, contributions = _contributions(engine, record, result)
    owners = [[PRIOR], *(each for each, _ in terms)]
    rows = np.array([contributions[each, : len(schema.labels)].sum(axis=0) for each in owners])
    scores = rows.sum(axis=0)
    if not np.isfinite(scores.max()):
        result.ignored |= {share.feature: "every class is ruled out" for _, share in terms}
        terms = []
        rows = rows[:1]
        scores = rows[0]
    # By score and not by probability, which is 0 for every class far behind.
    others = (label for label in proba if label is not result.label)
    result.runner_up = max(others, key=lambda label: scores[schema.class_by_label[label]])
    result.prior, *odds = _odds(
        rows, *(schema.class_by_label[each] for each in (result.label, result.runner_up))
    )
    result.log_odds = float(np.cumsum([result.prior, *odds])[-1])  # `sum` differs by Python.
    for (_, share), log_odds in zip(terms, odds, strict=True):
        share.log_odds = log_odds
        if share.value is not None or log_odds:
            result.shares.append(share)
    result.shares.sort(key=lambda share: -abs(share.log_odds))
    return result


def _contributions(engine: Engine, record: bytes, result: Explanation) -> tuple[list[_Term], Array]:
    """The row's parts by their owners, and what each owner adds to each class's score."""
    state = engine.statistics.state
    if not engine.schema.options.weighted:
        call(list_terms, engine.statistics.direct.address, record)
        return list(_terms(engine, record, result)), state.scratch.contributions
    terms = list(_terms(engine, record, result))
    owners = max((max(each) for each, _ in terms), default=PRIOR) + 2
    return terms, weighted.contributions(state, owners)


def _odds(rows: Array, answer: int, runner_up: int) -> list[float]:
    return [0.0 if a == b else a - b for a, b in rows[:, [answer, runner_up]].tolist()]


def _terms(engine: Engine, record: bytes, result: Explanation) -> Iterator[_Term]:
    """Name the owners of the contributions, from what the kernel left in its scratch."""
    schema = engine.schema
    state = engine.statistics.state
    scratch = state.scratch
    numbers = np.frombuffer(record, HEADER, 1)["numbers"][0]
    lanes = scratch.lanes[:numbers].tolist()
    values = scratch.numbers[:numbers].tolist()
    sharpness = state.gaussians.curves["sharpness"][0, lanes, 0].tolist()
    for i, (lane, value) in enumerate(zip(lanes, values, strict=True)):
        if not schema.options.weighted and not sharpness[i]:
            result.ignored[schema.lanes[lane]] = "never varied"
        else:
            yield [FIRST_NUMBER + i], Share(schema.lanes[lane], value, 0.0)
    vectors = scratch.vectors[: engine.statistics.scalar("row_vectors")]
    for lane, owner in vectors[["lane", "owner"]].tolist():
        yield [owner], Share(schema.lanes[lane], None, 0.0)
    for span in scratch.spans[: engine.statistics.scalar("row_spans")]:
        if not schema.options.weighted:
            yield [span["owner"]], Share(schema.fields[span["field"]], None, 0.0)
        yield from _values(engine, record, span, result)


def _values(engine: Engine, record: bytes, span: Record, result: Explanation) -> Iterator[_Term]:
    """The terms of one field's categories or words."""
    schema = engine.schema
    state = engine.statistics.state
    scratch = state.scratch
    place = span["field"]
    name = schema.fields[place]
    is_rewritten = span["text"] == scratch.tokens.ctypes.data
    text = (
        scratch.tokens[: engine.statistics.scalar("token_bytes")].tobytes()
        if is_rewritten
        else record
    )
    has_recent = schema.options.weighted and state.weights.recent_inputs[place] != NOWHERE
    cells = scratch.cells[span["first"] : span["stop"]]
    owners: dict[str, list[int]] = {}
    word = ""
    for slot, start, end, fold, owner in cells[["slot", "start", "stop", "fold", "owner"]].tolist():
        value = (text[start:end].lower() if fold else text[start:end]).decode()
        is_piece = is_rewritten and value.startswith(PIECE)
        if not is_piece:
            word = value
        if slot >= 0:
            owners.setdefault(word, []).append(owner)
        elif schema.field_is_text[place] and not is_piece:
            result.unseen_words.setdefault(name, []).append(value)
        if slot >= 0 and has_recent:
            count = weighted.recent_count(state, slot)
            yield [owner + 1], Share(f"{name}.recent", count or None, 0.0)
    for value, each in owners.items():
        yield each, Share(name, value, 0.0)
