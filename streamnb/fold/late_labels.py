"""A late label, a correction or a forgetting: learn what is new and take back what it replaces."""

import contextlib
import functools
from typing import Any

from streamnb.errors import InvalidRow, NeverLearned
from streamnb.fold.entries import LateLabel
from streamnb.fold.ids import fingerprint
from streamnb.fold.provenance import Provenance, name_now
from streamnb.fold.state import State
from streamnb.metrics.scorecard import Given, relabelled_answer
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.values import name_of
from streamnb.wire.keys import START, Position, position_of


def settle(state: State, position: bytes, entry: LateLabel) -> str:
    """Gives the counter that the entry goes to."""
    state.trainer.finish_run()
    here, provenance = position_of(position), state.provenance
    spelled = functools.partial(serving.known_spelling, state.model)
    new = None if entry.label is None else name_of(spelled(entry.label), "the label")
    history = [
        (at, spelled(y)) for at, y in reversed(entry.history) if not provenance.was_refused(at)
    ]
    counted_at, counted = _last_counted(provenance, history) or (here, None)
    last_scored = next(((label, at) for at, label in history if at in state.scored), None)
    scored = last_scored and name_now(*last_scored, state.progress.relabels)

    stays = None
    # A class that the model has cannot be refused.
    if counted and new not in (None, counted) and not serving.has_class(state.model, new):
        _learn(state, here, entry, weight=0)  # Only a check. A refused label must change nothing.
    if counted not in (None, new):  # First, so that no fit sees both labels counted.
        try:
            _unlearn(state, counted_at, entry.features, counted)
        except InvalidRow as error:
            stays = error
    if new not in (None, counted):
        _learn(state, here, entry, weight=1)
    if scored != new:
        _rescore(state, position, entry, scored, new)
    if stays:
        raise stays
    if new is None:
        return "forgotten"
    return "labelled" if counted is None else "duplicates" if counted == new else "corrected"


def _last_counted(
    provenance: Provenance, history: list[tuple[Position, Any]]
) -> tuple[Position, str | None] | None:
    """The label that the model has for the row, and where it was learned, past its repeats."""
    found = None
    for at, label in history:
        if at in provenance.counted:
            name = name_now(label, at, provenance.relabels)
            if found and (found[1] != name or not name):
                break
            found = at, name
    return found


def _learn_what_fits(model: NaiveBayes, entry: LateLabel, weight: float, late: bool) -> list[str]:
    """The model may have changed since the prediction. Gives the names of what is left out."""
    with contextlib.suppress(InvalidRow):
        model.learn_one(entry.features, entry.label, weight, late)
        return serving.left_out(model, entry.features)
    with contextlib.suppress(InvalidRow):
        features, left_out = serving.usable_part(model, entry.features)
        model.learn_one(features, entry.label, weight, late)
        return left_out
    features, left_out = serving.usable_part(
        model, entry.features, may_add=False
    )  # They make it too large.
    model.learn_one(features, entry.label, weight, late)
    return left_out


def _learn(state: State, at: Position, entry: LateLabel, weight: float) -> None:
    is_weighted = state.model.options.weighted
    late = is_weighted and state.progress.is_long_ago(entry.answer.get("position", START))
    try:
        left_out = _learn_what_fits(state.model, entry, weight, late)
    except InvalidRow:
        state.provenance.refuse(at)
        raise
    state.trainer.note_left_out(left_out if weight else ())
    if weight and (half_life := state.model.options.half_life):
        state.provenance.note_tick(at, state.model.clock, half_life)


def _since(since: dict[str, Position], name: str) -> Position:
    """When a feature's statistics began, or an object that it is in was last ignored."""
    return max(since.get(name, (0, 0)), _since(since, name.rpartition(".")[0])) if name else (0, 0)


def _unlearn(state: State, at: Position, features: dict[str, Any], label: Any) -> None:
    model, provenance = state.model, state.provenance
    if at < provenance.weights_since:
        raise InvalidRow("its earlier label stays learned, as the half-life has changed since")
    age = None
    if model.options.half_life:
        if (tick := provenance.tick_of(at)) is None:
            return None  # It has faded.
        age = model.clock - tick
    since = provenance.feature_since
    if max(since.values(), default=at) <= at:
        with contextlib.suppress(InvalidRow):
            return model.unlearn_one(features, label, age=age)
    usable, _ = serving.usable_part(model, features, may_add=False)
    counted = {name: value for name, value in usable.items() if _since(since, name) <= at}
    while True:
        try:
            return model.unlearn_one(counted, label, age=age)
        except NeverLearned as error:  # A limit or a setting kept that value out at the time.
            if counted.pop(error.feature, None) is None:
                raise


def _rescore(
    state: State, position: bytes, entry: LateLabel, old: str | None, new: str | None
) -> None:
    """A late label is scored against the answer that was given, not a new one."""
    given, proba, key = entry.answer["label"], entry.answer["proba"], fingerprint(entry.id.encode())
    answer = None if given is None else name_of(given, "the answer")
    for at, renames in state.progress.relabels:
        if at > position_of(entry.answer.get("position", START)):
            proba, answer = relabelled_answer(proba, answer, renames)
    if old is not None:
        state.trainer.score_late(position, Given(proba, answer, old, key, True))
    if new is not None:
        state.trainer.score_late(position, Given(proba, answer, new, key, False))
