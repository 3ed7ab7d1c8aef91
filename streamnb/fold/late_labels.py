"""A late label, a correction or a forgetting: learn what is new and take back what it replaces."""

from typing import Any

from streamnb.errors import InvalidRow, NeverLearned
from streamnb.fold.entries import LateLabel
from streamnb.fold.ids import fingerprint
from streamnb.fold.state import State
from streamnb.model.values import name_of
from streamnb.wire.keys import Position, position_of


def settle(state: State, position: bytes, entry: LateLabel) -> str:
    """Gives the counter that the entry goes to."""
    state.trainer.catch_up()
    here, provenance = position_of(position), state.provenance
    new = None if entry.label is None else name_of(entry.label, "the label")
    history = [
        (at, name_of(label, "a label"))
        for at, label in reversed(entry.history)
        if not provenance.was_refused(at)
    ]
    counted_at, counted = here, None
    for at, label in history:  # Back to where the label was learned, past its repeats.
        if at in provenance.counted:
            if counted not in (None, label):
                break
            counted_at, counted = at, label
    scored = next((label for at, label in history if at in state.scored), None)

    if new not in (None, counted):
        _learn(state, here, entry)
    if scored != new:
        _rescore(state, position, entry, scored, new)
    if counted not in (None, new):
        _unlearn(state, counted_at, entry.features, counted)
    if new is None:
        return "forgotten"
    return "labelled" if counted is None else "duplicates" if counted == new else "corrected"


def _learn(state: State, at: Position, entry: LateLabel) -> None:
    try:
        state.model.learn_one(entry.features, entry.label)
    except InvalidRow:
        state.provenance.refuse(at)
        raise
    if half_life := state.model.options.half_life:
        state.provenance.note_tick(at, state.model.clock, half_life)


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
    counted = {name: value for name, value in features.items() if since.get(name, at) <= at}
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
    if old is not None:
        state.trainer.metrics.record_answer(proba, answer, old, key, retract=True)
    if new is not None:
        state.trainer.score_late(position, proba, answer, new, key)
