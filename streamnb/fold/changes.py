"""Entries that change what the model is: its settings, kinds or classes, a reset and a restore."""

from streamnb.config import ModelConfig
from streamnb.errors import InvalidConfig
from streamnb.fold.entries import Change, Configure, Declare, Relabel, Reset, Restore
from streamnb.fold.ids import IdWindow
from streamnb.fold.state import State
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.options import Options, Renames
from streamnb.model.values import Kind, Label, name_of, shown
from streamnb.wire.keys import Position, position_of


def apply(state: State, position: bytes, change: Change) -> None:
    state.trainer.catch_up()
    here = position_of(position)
    match change:
        case Configure(config, may_drop):
            _configure(state, here, config, may_drop)
        case Declare(kinds, decimal_comma):
            _declare(state, here, kinds)
            state.provenance.decimal_comma |= decimal_comma
        case Relabel(renames):
            _relabel(state, here, renames)
        case Reset():
            _set_aside(state, "before reset")
            state.start_afresh(here)
        case Restore(snapshot):
            _restore(state, here, NaiveBayes.from_bytes(snapshot))


def _set_aside(state: State, reason: str) -> None:
    if state.model.learned:
        state.archives.append(state.archived(reason))


def _use(state: State, here: Position, options: Options, may_drop: list[str]) -> None:
    old, learned = state.model.options, state.model.summary().learned_kinds
    dropped = options.would_drop(learned, old.text_model)
    if unasked := [name for name in dropped if name not in may_drop]:
        raise InvalidConfig(
            f"this would drop what was learned about feature {shown(unasked[0])};"
            " `streamnb model configure` asks before it does that"
        )
    model = state.model.reconfigured(options)
    if dropped or not options.answers_alike(old):
        _set_aside(state, "before configure")
    was_ignored = [
        name
        for name in (*old.features, *options.features)
        if old.declared_kind(name) == "ignore" != options.declared_kind(name)
        and name not in learned
    ]
    state.provenance.feature_since.update(dict.fromkeys(dropped + was_ignored, here))
    if options.half_life != old.half_life:
        state.provenance.change_half_life(here, had_one=bool(old.half_life))
    state.trainer.switch_to(model)


def _configure(state: State, here: Position, config: ModelConfig, may_drop: list[str]) -> None:
    declared = state.model.options.features.items()
    from_files = {name: kind for name, kind in declared if name not in state.config.features}
    options = Options.checked(config.for_model() | {"features": from_files | config.features})
    _use(state, here, options, may_drop)
    if config.limits.id_window != state.config.limits.id_window:
        state.trainer.ids = IdWindow(config.limits.id_window, state.trainer.ids.oldest_first())
    state.config = config


def _declare(state: State, here: Position, kinds: dict[str, Kind]) -> None:
    """Fix the kinds of a file's columns, which must agree with those that the model has."""
    options, known = state.model.options, state.model.kinds
    for name, kind in kinds.items():
        if known.get(name, kind) != kind:
            raise InvalidConfig(f"feature {shown(name)} is {known[name]} in the model, not {kind}")
    if not kinds.keys() <= options.features.keys():
        _use(state, here, options.declaring(kinds), [])


def _relabel(state: State, here: Position, renames: Renames) -> None:
    config = state.config.relabelled(renames)
    model = state.model.reconfigured(state.model.options).relabel(renames)
    _set_aside(state, "before relabel")
    if (old := state.config.default_name) and (new := config.default_name) and old != new:
        state.progress.default_names += [old, new]
    state.config = config
    state.trainer.switch_to(model)
    state.trainer.metrics.relabel(renames)
    state.provenance.relabels.append((here, renames))
    state.progress.relabels.append((here, renames))


def _default_in(model: NaiveBayes, state: State) -> Label | None:
    """The default label, under the name that it has in that model."""
    known: dict[str, Label] = {name: name for name in model.options.named_labels}
    known |= {name_of(label, "a label"): label for label in model.class_counts}
    name, names = state.config.default_name, state.progress.default_names
    others = [known[each] for each in names if each in known]
    is_renamed = name in names and name not in known and others
    return others[-1] if is_renamed else state.config.late_labels.default


def _restore(state: State, here: Position, model: NaiveBayes) -> None:
    config = state.config.with_default(_default_in(model, state)).with_options(model.options)
    provenance = state.provenance.restored(serving.ledger_of(model).provenance, here)
    ids = IdWindow.taken_from(model, config.limits.id_window)
    if config.for_model() != model.options.model_dump():
        model = model.reconfigured(Options.checked(config.for_model()))
    _set_aside(state, "before restore")
    state.config, state.provenance, state.trainer.ids = config, provenance, ids
    state.trainer.switch_to(model)
