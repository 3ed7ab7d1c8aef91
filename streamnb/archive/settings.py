"""A replay's changes: those that the archive has, or as far as they fit other settings."""

from streamnb.archive.folder import Header, Segment
from streamnb.config import ModelConfig
from streamnb.fold import changes, entries, former_names
from streamnb.fold.state import FoldState
from streamnb.model import serving
from streamnb.wire.keys import Position

_END_OF_TIME = 2**64, 0


class Settings:
    """Other settings hold from the base on, in place of every `configure` that they replace."""

    def __init__(self, segments: list[Segment], config: ModelConfig | None) -> None:
        """The first of the segments has the base, and may have an earlier rebuild's settings."""
        base = segments[0].header
        self.config = config
        self.until = _END_OF_TIME
        if not config and base.settings:
            self.config = ModelConfig.checked(base.settings)
            self.until = base.settings_until
        relabels = (each.start for _, each in segments if "relabel" in each.change)
        self._last_relabel = max((each for each in relabels if each <= self.until), default=None)

    def begin(self, state: FoldState, position: Position) -> None:
        """Bring a base, which is at that position, under the settings."""
        if not self.config:
            return
        config = self.config
        if self._last_relabel:  # They name the classes as they are since then.
            config = config.model_copy(update={"labels": [], "priors": {}, "costs": {}})
        _configure(state, position, config)

    def follow(self, state: FoldState, header: Header) -> None:
        """Make the change with which a segment starts."""
        fields = {name.encode(): value.encode() for name, value in header.change.items()}
        change = entries.read_entry(fields)
        config = self.config if header.start <= self.until else None
        match change:
            case entries.Configure() if config:
                return
            case entries.Configure():
                _configure(state, header.start, change.config)
            case entries.Declare(kinds):
                known = state.model.kinds
                fitting = {
                    name: kind
                    for name, kind in kinds.items()
                    if known.get(name, kind) == kind
                    and not (config and config.declarations.of(name))
                }
                _apply(state, header.start, change._replace(kinds=fitting))
            case entries.Relabel():
                _expect_classes(state, change)
                _apply(state, header.start, change)
        if config and header.start == self._last_relabel:
            _configure(state, header.start, config)


def _expect_classes(state: FoldState, change: entries.Relabel) -> None:
    """All of a class's rows may be left out. As a former name it can still be renamed."""
    known = {*serving.class_names(state.model), *state.model.options.named_labels}
    former = state.provenance.former_names
    for old in change.renames.keys() - known:
        former.setdefault(former_names.key_of(old), None)


def _configure(state: FoldState, position: Position, config: ModelConfig) -> None:
    milliseconds, sequence = position
    just_after = milliseconds, sequence + 1
    _apply(state, just_after, entries.Configure(config, may_drop=list(state.model.kinds)))


def _apply(state: FoldState, position: Position, change: entries.Change) -> None:
    changes.apply(state, position, change)
    state.for_history.clear()
