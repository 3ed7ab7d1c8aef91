"""Entries that change what the model is: its settings, kinds or classes, a reset and a restore.

A change is whole or refused. It works on a draft of the state, which takes the state's place only
once nothing more can fail. The draft shares the model, the metrics and the ids with the state, so a
change puts new ones in their place and never alters them.
"""

import copy
import dataclasses
from typing import NamedTuple, TypeVar

import msgspec

from streamnb.config import ModelConfig
from streamnb.errors import InvalidConfig
from streamnb.fold import forgotten, former_names
from streamnb.fold.entries import Change, Configure, Declare, Relabel, Reset, Restore
from streamnb.fold.ids import IdWindow
from streamnb.fold.provenance import Provenance
from streamnb.fold.state import FoldState
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.ledger import Relabelled, notes_on_options
from streamnb.model.names import Covering
from streamnb.model.options import Options, Renames
from streamnb.model.values import Label, name_of, shown
from streamnb.wire.keys import Position, text_of_position

_Struct = TypeVar("_Struct", bound=msgspec.Struct)


class TakeOver(NamedTuple):
    """Go on with the model and the settings of a rebuilt state, which is at the same position."""

    other: FoldState
    erases: bool
    """Whether the old model holds rows that must not be kept."""


def apply(state: FoldState, here: Position, change: Change | TakeOver) -> None:
    """Carry out a change. If it is refused, this raises and the state stays as it was."""
    state.trainer.catch_up()
    draft = dataclasses.replace(
        state,
        progress=_copied(state.progress),
        provenance=_copied(state.provenance),
        trainer=copy.copy(state.trainer),
    )
    reason = _change(draft, here, change)
    _note_former_names(draft, here)
    if reason and state.model.learned:  # So that the change can be undone.
        state.for_history.append(state.kept(reason))
    vars(state).update(vars(draft))


def _copied(value: _Struct) -> _Struct:
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=type(value))


def _change(draft: FoldState, here: Position, change: Change | TakeOver) -> str | None:
    """Gives the reason for which the old model goes to the history, if it does."""
    match change:
        case Configure(config, may_drop):
            alters_answers = _configure(draft, here, config, may_drop)
            return "before configure" if alters_answers else None
        case Declare():
            _declare(draft, here, change)
            return None
        case Relabel(renames):
            _relabel(draft, here, renames)
            return "before relabel"
        case Reset():
            draft.start_afresh(here)
            return "before reset"
        case Restore(snapshot):
            _restore(draft, here, NaiveBayes.from_bytes(snapshot))
            return "before restore"
        case TakeOver(other, erases):
            draft.config = other.config
            _restore(draft, here, NaiveBayes.from_contents(other.to_contents()))
            if erases:
                draft.progress.erasures = [text_of_position(here)]
            return None if erases else "before rebuild"


def _note_former_names(draft: FoldState, here: Position) -> None:
    """Drop those that a class has again, and record which are in force from here on."""
    taken = [*serving.class_names(draft.model), *draft.config.allowed_labels]
    former = former_names.without(draft.provenance.former_names, taken)
    draft.provenance.former_names = former
    if former != draft.progress.former_names_at(here):
        draft.progress.former_names.append((here, former))


def _switch_options(
    draft: FoldState, here: Position, options: Options, may_drop: list[str]
) -> bool:
    """Go on under other options, and give whether that alters answers.

    They may drop the statistics of only the features named.
    """
    old = draft.model.options
    summary = draft.model.summary()
    learned = summary.learned_kinds
    dropped = options.would_drop(learned, old, summary.mixed)
    agreed = Covering(dict.fromkeys(may_drop, True))
    unasked = [name for name in dropped if not agreed.of(name)]
    if unasked:
        raise InvalidConfig(
            f"this would drop what was learned about feature {shown(unasked[0])};"
            " `streamnb model configure` asks before it does that"
        )
    draft.trainer.switch_to(draft.model.reconfigured(options))
    draft.provenance.follow_all(notes_on_options(old, options, learned, summary.mixed), here)
    return bool(dropped) or not options.answers_alike(old)


def _configure(draft: FoldState, here: Position, config: ModelConfig, may_drop: list[str]) -> bool:
    """Take new settings. What fed files declared stays, unless these settle it."""
    from_files = draft.kinds_from_files.items()
    kept = {name: kind for name, kind in from_files if not config.declarations.of(name)}
    options = Options.checked(config.for_model() | {"features": kept | config.features})
    options = options.declaring({}, draft.model.options.date_order)
    alters_answers = _switch_options(draft, here, options, may_drop)
    if config.limits.id_window != draft.config.limits.id_window:
        draft.trainer.ids = IdWindow(config.limits.id_window, draft.trainer.ids.oldest_first())
    draft.config = config
    return alters_answers


def _declare(draft: FoldState, here: Position, declared: Declare) -> None:
    """Fix the kinds of a file's columns, which must agree with those that the model has."""
    kinds = declared.kinds
    draft.provenance.decimal_comma |= declared.decimal_comma
    options = draft.model.options
    known = draft.model.kinds
    for name, kind in kinds.items():
        if known.get(name, kind) != kind:
            raise InvalidConfig(f"feature {shown(name)} is {known[name]} in the model, not {kind}")
    new_options = options.declaring(kinds, declared.date_order)
    if new_options != options:
        _switch_options(draft, here, new_options, [])


def _relabel(draft: FoldState, here: Position, renames: Renames) -> None:
    """Rename, merge or retire classes: in the model, its settings and its metrics.

    For a former name, this only changes what the name stands for.
    """
    former = draft.provenance.former_names
    of_classes = {
        old: new for old, new in renames.items() if former_names.key_of(old) not in former
    }
    config = draft.config.relabelled(of_classes)
    old_default = draft.config.default_name
    new_default = config.default_name
    if old_default and new_default and old_default != new_default:
        draft.progress.default_names += [old_default, new_default]
    draft.config = config
    draft.trainer.switch_to(draft.model.reconfigured(draft.model.options).relabel(of_classes))
    draft.trainer.metrics = draft.trainer.metrics.relabelled(of_classes)
    draft.progress.relabels.append((here, of_classes))
    draft.provenance.follow_all([Relabelled(renames)], here)


def _default_in(model: NaiveBayes, state: FoldState) -> Label | None:
    """The default label, under the name that it has in that model."""
    known: dict[str, Label] = {name: name for name in model.options.named_labels}
    known |= {name_of(label, "a label"): label for label in model.class_counts}
    name = state.config.default_name
    all_names = state.progress.default_names
    names_in_model = [known[each] for each in all_names if each in known]
    was_renamed_since = name in all_names and name not in known
    if was_renamed_since and names_in_model:
        return names_in_model[-1]
    return state.config.late_labels.default


def _restore(draft: FoldState, here: Position, model: NaiveBayes) -> None:
    """Put a snapshot's model in place. The metrics and the counters carry on."""
    ledger = serving.take_ledger(model)
    config = draft.config.with_default(_default_in(model, draft)).with_options(model.options)
    if config.for_model() != model.options.model_dump():
        model = model.reconfigured(Options.checked(config.for_model()))
    from_files = set(ledger.from_files)
    from_settings = {name: kind for name, kind in config.features.items() if name not in from_files}
    draft.config = config.model_copy(update={"features": from_settings})
    theirs = Provenance.read(ledger.provenance, ledger.notes)
    draft.provenance = draft.provenance.replaced_by(theirs, here)
    progress = draft.progress
    progress.brought_back = forgotten.brought_back(progress.forgotten, draft.provenance.accounts)
    draft.trainer.ids = IdWindow.from_bytes(config.limits.id_window, ledger.event_ids)
    draft.trainer.switch_to(model)
