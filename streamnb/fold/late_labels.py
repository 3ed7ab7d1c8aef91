"""A late label, a correction or a forgetting: learn what is new and take back what it replaces.

The entry lists the id's earlier labels, but the model may not hold them: one may have been refused,
or dropped by a reset or a restore. The provenance says which the model counted, and
`FoldState.scored` says which the metrics did. Only those are taken back.
"""

import contextlib
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow, NeverLearned
from streamnb.fold import counters, forgotten, former_names
from streamnb.fold.accounts import Account, Labelled, is_among, name_now
from streamnb.fold.entries import LateLabel
from streamnb.fold.ids import fingerprint
from streamnb.fold.journal import PassedOver
from streamnb.fold.state import FoldState
from streamnb.metrics.scorecard import Given, relabelled_answer
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.names import Covering
from streamnb.model.values import Label, name_of
from streamnb.model.vectors import is_vector
from streamnb.wire.keys import START, Position, position_of

_STUCK = "an earlier label of this row stays learned, as it could not be taken back"


def apply(state: FoldState, position: bytes, entry: LateLabel) -> str:
    """Bring the model and the metrics into line with a label, and give the counter that it goes to.

    Raises `InvalidRow` if the label is refused, or if the one before it cannot be taken back. In
    the second case the new label has been learned.
    """
    state.trainer.learn_queued()
    here = position_of(position)
    journal = state.journal
    rows_before = journal.rows if journal else 0
    try:
        outcome = _relearn(state, here, entry)
    finally:
        if journal and journal.rows == rows_before:
            journal.note(PassedOver(here, is_refused=state.provenance.refused[-1:] == [here]))
    if outcome is None:
        return counters.DUPLICATES
    new, history, counter, unlearn_error = outcome
    scored = _last_scored(state, history)
    if scored != new:
        _rescore(state, position, entry, scored, new)
    if unlearn_error:
        raise unlearn_error
    if new is None:
        _note_forgotten(state, here, entry, history)
    return counter


def relearn(state: FoldState, here: Position, entry: LateLabel) -> None:
    """`apply` for the model alone, without the metrics. It raises in the same way."""
    outcome = _relearn(state, here, entry)
    if outcome and outcome.unlearn_error:
        raise outcome.unlearn_error


def is_held(state: FoldState, labels: list[tuple[Position, Label]]) -> bool:
    """Whether the model holds a row that has had these labels."""
    history = _history(state, labels)
    return any(each.holds(history) for each in state.provenance.accounts)


class _Outcome(NamedTuple):
    new: str | None
    """The text of the row's class now."""
    history: list[Labelled]
    counter: str
    unlearn_error: InvalidRow | None


def _relearn(state: FoldState, here: Position, entry: LateLabel) -> _Outcome | None:
    """Gives None for a repeat of a label that a merged model has brought."""
    model = state.model
    provenance = state.provenance
    new = None
    if entry.label is not None:
        entry = _under_present_name(state, here, entry)
        new = name_of(serving.known_spelling(model, entry.label), "the label")

    history = _history(state, entry.history)
    copies = [(each, held) for each in provenance.accounts if (held := each.holds(history))]
    is_repeat = bool(copies) and all(held.name == new for _, held in copies)
    if is_repeat and all(account is not provenance for account, _ in copies):
        provenance.refuse(here)  # So that the row stays in the account that has it.
        return None
    wrong = [(each, held) for each, held in copies if held.name != new or each is not provenance]
    must_learn = new is not None and len(wrong) == len(copies)

    # A new class may be refused, which must change nothing. Any other label is learned last, so
    # that no fit sees both counted.
    is_new_class = must_learn and not serving.has_class(model, new)
    if is_new_class:
        _learn(state, here, entry)
    unlearn_error = None
    for account, held in wrong:
        try:
            _unlearn(model, account, held, entry.features)
        except InvalidRow as error:
            account.note_stuck(held.at)
            unlearn_error = error
            continue
        if state.journal:
            state.journal.labelled(here, entry, held.name, is_late=False, taken_back=True)
    if must_learn and not is_new_class:
        _learn(state, here, entry)

    counter = counters.DUPLICATES if is_repeat else counters.CORRECTED
    if new is None:
        counter = counters.FORGOTTEN
    elif not copies:
        counter = counters.LABELLED
    return _Outcome(new, history, counter, unlearn_error)


def _under_present_name(state: FoldState, here: Position, entry: LateLabel) -> LateLabel:
    if not state.provenance.former_names:
        return entry
    try:
        label = former_names.followed(state.provenance.former_names, entry.label)
    except InvalidRow:
        state.provenance.refuse(here)
        raise
    return entry._replace(label=label)


def _history(state: FoldState, labels: list[tuple[Position, Label]]) -> list[Labelled]:
    """The id's earlier labels that were accepted, oldest first."""
    history = []
    for at, label in labels:
        if any(is_among(each.refused, at) for each in state.provenance.accounts):
            continue
        former = state.progress.former_names_at(at)
        meant = former.get(former_names.key_of(label), label) if former else label
        if meant is not None:
            history.append(
                Labelled(at, name_of(serving.known_spelling(state.model, meant), "a label"))
            )
    return history


def _note_forgotten(
    state: FoldState, here: Position, entry: LateLabel, history: list[Labelled]
) -> None:
    """Raises `InvalidRow` if the model still holds the row under a label that was replaced."""
    labelled_at = [each.at for each in history]
    for account in state.provenance.accounts:
        if any(is_among(account.stuck, at) for at in labelled_at):
            raise InvalidRow(_STUCK)
    kept = state.progress.forgotten
    kept.append(forgotten.Forgotten(fingerprint(entry.id.encode()), here, labelled_at))
    del kept[: -forgotten.MOST_KEPT]


def _last_scored(state: FoldState, history: list[Labelled]) -> str | None:
    """The class that the metrics hold as the row's true one, if any."""
    for given in reversed(history):
        if given.at in state.scored:
            return name_now(given, state.progress.relabels)
    return None


def _learn_what_fits(model: NaiveBayes, entry: LateLabel, late: bool) -> list[str]:
    """Learn the features that the model can still use, and give the names of the others."""
    with contextlib.suppress(InvalidRow):
        model.learn_one(entry.features, entry.label, late=late)
        return serving.left_out(model, entry.features)
    with contextlib.suppress(InvalidRow):
        features, left_out = serving.usable_part(model, entry.features)
        model.learn_one(features, entry.label, late=late)
        return left_out
    # Its new features would make the model too large.
    features, left_out = serving.usable_part(model, entry.features, may_add=False)
    model.learn_one(features, entry.label, late=late)
    return left_out


def _learn(state: FoldState, at: Position, entry: LateLabel) -> None:
    """Learn the row, and note in the provenance what a correction will need to know."""
    late = entry.is_late
    if late is None:
        may_matter = state.model.options.weighted or state.journal is not None
        late = may_matter and state.progress.is_long_ago(entry.answer.get("position", START))
    try:
        left_out = _learn_what_fits(state.model, entry, late)
    except InvalidRow:
        state.provenance.refuse(at)
        raise
    if state.journal:
        state.journal.labelled(at, entry, entry.label, late, taken_back=False)
    state.trainer.note_left_out(left_out)
    state.provenance.learned_rows.offer(state.model, entry.features)
    half_life = state.model.options.half_life
    if half_life:
        state.provenance.note_tick(at, state.model.clock, half_life)


def _as_read_then(
    model: NaiveBayes, account: Account, at: Position, features: dict[str, Any]
) -> dict[str, Any]:
    """A row that means to the model now what `features` meant at that position."""
    date_orders = [former for until, former in account.former_date_orders if at < until]
    text_rules = [former for until, former in account.former_text_rules if at < until]
    lacked_vectors = at < account.vectors_since
    if not date_orders and not text_rules and not lacked_vectors:
        return features
    leaves = serving.leaves(model, features)
    flat = {name: value for name, value, _ in leaves if not (lacked_vectors and is_vector(value))}
    if date_orders:
        flat = serving.with_dates_read(model, flat, date_orders[0])
    if text_rules:
        flat = serving.with_texts_read(model, flat, text_rules[0])
    return flat


def _unlearn(model: NaiveBayes, account: Account, held: Labelled, features: dict[str, Any]) -> None:
    """Subtract what is left in the model of a row that it holds."""
    at, label = held
    if at < account.weights_since:
        raise InvalidRow("its earlier label stays learned, as the half-life has changed since")
    age = None
    if model.options.half_life:
        tick = account.tick_of(at)
        if tick is None:
            return None  # It has faded.
        age = model.clock - tick
    features = _as_read_then(model, account, at, features)
    since = account.feature_since
    no_feature_restarted = max(since.values(), default=at) <= at
    if no_feature_restarted:
        with contextlib.suppress(InvalidRow):
            return model.unlearn_one(features, label, age=age)
    usable, _ = serving.usable_part(model, features, may_add=False)
    restarts = Covering({name: start for name, start in since.items() if start > at})
    counted = {name: value for name, value in usable.items() if not restarts.of(name)}
    while True:
        try:
            return model.unlearn_one(counted, label, age=age)
        except NeverLearned as error:  # A limit or a setting kept that value out at the time.
            if counted.pop(error.feature, None) is None:
                raise


def _rescore(
    state: FoldState, position: bytes, entry: LateLabel, old: str | None, new: str | None
) -> None:
    """Score the new label in place of the old, against the answer that was given at the time."""
    given = entry.answer["label"]
    proba = entry.answer["proba"]
    key = fingerprint(entry.id.encode())
    answer = None if given is None else name_of(given, "the answer")
    for at, renames in state.progress.relabels:
        if at > position_of(entry.answer.get("position", START)):
            proba, answer = relabelled_answer(proba, answer, renames)
    if old is not None:
        state.trainer.score_late(position, Given(proba, answer, old, key, retract=True))
    if new is not None:
        state.trainer.score_late(position, Given(proba, answer, new, key, retract=False))
