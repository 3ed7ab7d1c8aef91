"""Entries that change what the model is: its settings, kinds or classes, a reset and a restore."""

from streamnb.config import ModelConfig
from streamnb.errors import InvalidConfig
from streamnb.fold.entries import Change, Configure, Declare, Relabel, Reset, Restore
from streamnb.fold.ids import IdWindow
from streamnb.fold.state import FoldState
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.options import Options, Renames
from streamnb.model.values import Kind, Label, name_of, shown
from streamnb.wire.keys import Position, position_of


def apply(state: FoldState, position: bytes, change: Change) -> None:
    """Carry out a change. If it is refused, this raises and the model stays as it was."""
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
            _archive(state, "before reset")
            state.start_afresh(here)
        case Restore(snapshot):
            _restore(state, here, NaiveBayes.from_bytes(snapshot))


def _archive(state: FoldState, reason: str) -> None:
    """Queue the present model for the history, so that the change can be undone."""
    if state.model.learned:
        state.archives.append(state.archived(reason))


def _switch_options(
    state: FoldState, here: Position, options: Options, may_drop: list[str]
) -> None:
    """Go on under other options, which may drop the statistics of only the features named."""
    old = state.model.options
    learned = state.model.summary().learned_kinds
    dropped = options.would_drop(learned, old.text_model)
    unasked = [name for name in dropped if name not in may_drop]
    if unasked:
        raise InvalidConfig(
            f"this would drop what was learned about feature {shown(unasked[0])};"
            " `streamnb model configure` asks before it does that"
        )
    model = state.model.reconfigured(options)
    if dropped or not options.answers_alike(old):
        _archive(state, "before configure")
    no_longer_ignored = [
        name
        for name in (*old.features, *options.features)
        if old.declared_kind(name) == "ignore"
        and options.declared_kind(name) != "ignore"
        and name not in learned
    ]
    # A correction must not subtract an earlier row from statistics that begin here.
    state.provenance.feature_since.update(dict.fromkeys(dropped + no_longer_ignored, here))
    if options.half_life != old.half_life:
        state.provenance.change_half_life(here, had_one=bool(old.half_life))
    state.trainer.switch_to(model)


def _configure(state: FoldState, here: Position, config: ModelConfig, may_drop: list[str]) -> None:
    """Take new settings. Kinds that fed files declared stay, unless these name them."""
    declared = state.model.options.features.items()
    from_files = {name: kind for name, kind in declared if name not in state.config.features}
    options = Options.checked(config.for_model() | {"features": from_files | config.features})
    _switch_options(state, here, options, may_drop)
    if config.limits.id_window != state.config.limits.id_window:
        state.trainer.ids = IdWindow(config.limits.id_window, state.trainer.ids.oldest_first())
    state.config = config


def _declare(state: FoldState, here: Position, kinds: dict[str, Kind]) -> None:
    """Fix the kinds of a file's columns, which must agree with those that the model has."""
    options = state.model.options
    known = state.model.kinds
    for name, kind in kinds.items():
        if known.get(name, kind) != kind:
            raise InvalidConfig(f"feature {shown(name)} is {known[name]} in the model, not {kind}")
    if not kinds.keys() <= options.features.keys():
        _switch_options(state, here, options.declaring(kinds), [])


def _relabel(state: FoldState, here: Position, renames: Renames) -> None:
    """Rename, merge or retire classes: in the model, its settings and its metrics."""
    config = state.config.relabelled(renames)
    model = state.model.reconfigured(state.model.options).relabel(renames)
    _archive(state, "before relabel")
    old_default = state.config.default_name
    new_default = config.default_name
    if old_default and new_default and old_default != new_default:
        state.progress.default_names += [old_default, new_default]
    state.config = config
    state.trainer.switch_to(model)
    state.trainer.metrics.relabel(renames)
    state.provenance.relabels.append((here, renames))
    state.progress.relabels.append((here, renames))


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


def _restore(state: FoldState, here: Position, model: NaiveBayes) -> None:
    """Put a snapshot's model in place. The metrics and the counters carry on."""
    config = state.config.with_default(_default_in(model, state)).with_options(model.options)
    provenance = state.provenance.restored(serving.ledger_of(model).provenance, here)
    ids = IdWindow.taken_from(model, config.limits.id_window)
    if config.for_model() != model.options.model_dump():
        model = model.reconfigured(Options.checked(config.for_model()))
    _archive(state, "before restore")
    state.config = config
    state.provenance = provenance
    state.trainer.ids = ids
    state.trainer.switch_to(model)
