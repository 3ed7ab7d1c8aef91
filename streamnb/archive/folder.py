"""The files of one model's archive. Each is replaced whole, so a reader never meets half of one.

    000000000001.parquet ...   segments: the rows, and in their metadata what came between
    _snapshots/000000000001.snb   a base: the state from which that segment goes on
    _checkpoint.snb   the archiver's own state
    _plans/   see `plans.py`

pandas and Spark pass over the names that start with "_" or ".".
"""

import contextlib
import secrets
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex

import filelock
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from streamnb.atomic import write_atomically
from streamnb.errors import InvalidFile, InvalidSnapshot
from streamnb.fold.journal import ROWS
from streamnb.fold.state import FoldState
from streamnb.model import container
from streamnb.wire.keys import Position, position_of

FORMAT = 1
_KEY = b"streamnb"
_SEGMENTS = "[0-9]" * 12 + ".parquet"


class Header(msgspec.Struct, omit_defaults=True):
    """What a segment says beside its rows. A base or a change comes before all of those."""

    format: int
    model: str
    lineage: str
    start: Position
    """That of its base or change, or else where the segment before it ends."""
    through: Position
    """It has all that was learned up to here."""
    base: str = ""
    """Why it has one: "start", "reset", "restore", "rebuilt", "gap" or "kept"."""
    change: dict[str, str] = {}
    """The fields of an entry that configures, declares or relabels."""
    plan: str = ""
    """The name of the plan of a rebuild that was applied at `start`."""
    refused: list[Position] = []
    skipped: list[Position] = []
    """The late labels that have no row: repeats, and those that were erased."""
    settings: dict[str, Any] | None = None
    """With a base: those that a rebuild has put in place of all before `settings_until`."""
    settings_until: Position = (0, 0)
    plans_done: list[str] = []


class Segment(NamedTuple):
    """One file of rows."""

    number: int
    header: Header


def folder_name(model: str) -> str:
    """A model's folder under a pattern's. Its name may be "..", or have a ":"."""
    quoted = urllib.parse.quote(model, safe="")
    return f"%2E{quoted[1:]}" if quoted.startswith(".") else quoted


def is_archive(path: str | Path) -> bool:
    """Whether an archiver has written to this folder."""
    return (Path(path) / "_snapshots").is_dir()


def holds_archives(path: Path) -> bool:
    """Whether a folder is an archive, or has one for each of several models."""
    return is_archive(path) or any(map(is_archive, path.iterdir()))


def position_at(rows: pa.Table, index: SupportsIndex) -> Position:
    """The position of one of a table's rows."""
    return position_of(rows["position"][index].as_py())


class Folder:
    """Whoever changes segments holds `writing`, and whoever needs old ones to stay `rebuilding`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plans = path / "_plans"
        self.archiving = filelock.FileLock(path / ".archiving.lock")
        self.writing = filelock.FileLock(path / ".writing.lock")
        self.rebuilding = filelock.FileLock(path / ".rebuilding.lock")
        self._checkpoint = path / "_checkpoint.snb"
        self._headers: dict[Path, tuple[Any, Header]] = {}

    @classmethod
    def existing(cls, path: Path, model: str) -> "Folder":
        """The archive in a folder, or that model's in a pattern's. Raises `InvalidFile` if none."""
        for each in (path, path / folder_name(model)):
            if is_archive(each) and any(each.glob(_SEGMENTS)):
                return cls(each)
        if path.is_dir() and any(map(is_archive, path.iterdir())):
            raise InvalidFile(f"{path} has an archive for each model; name the folder of one")
        raise InvalidFile(f"{path} holds no archive; `streamnb archive {path}` starts one")

    def name(self) -> str:
        """What tells this archive from another of the same model, wherever it is mounted."""
        path = self.path / "_name"
        if not path.exists():
            write_atomically(path, secrets.token_hex(8).encode())
        return path.read_text(encoding="ascii")

    def _segment_path(self, number: int) -> Path:
        return self.path / f"{number:012}.parquet"

    def base_path(self, number: int) -> Path:
        """Where that segment's base is, if it has one."""
        return self.path / "_snapshots" / f"{number:012}.snb"

    def segments(self) -> list[Segment]:
        """All of them, oldest first."""
        paths = sorted(self.path.glob(_SEGMENTS))
        self._headers = {path: self._stamped_header(path) for path in paths}
        return [Segment(int(path.stem), self._headers[path][1]) for path in paths]

    def _stamped_header(self, path: Path) -> tuple[Any, Header]:
        """A file is read again only if it has been replaced."""
        status = path.stat()
        stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if path in self._headers and self._headers[path][0] == stamp:
            return self._headers[path]
        with _explaining_damage(path), path.open("rb") as file:
            return stamp, _header_in(pq.read_schema(file), path)

    def read(self, number: int) -> tuple[Header, pa.Table]:
        """A segment as it is at one moment."""
        path = self._segment_path(number)
        with _explaining_damage(path), path.open("rb") as file:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
            return _header_in(table.schema, path), table.replace_schema_metadata().combine_chunks()

    def size_of(self, number: int) -> int:
        """A segment's bytes on disk."""
        return self._segment_path(number).stat().st_size

    def write(self, number: int, header: Header, rows: pa.Table | None = None) -> None:
        """Add a segment, or replace one."""
        rows = ROWS.empty_table() if rows is None else rows
        sink = pa.BufferOutputStream()
        pq.write_table(
            rows.replace_schema_metadata({_KEY: msgspec.json.encode(header)}),
            sink,
            use_dictionary=["label"],
            write_statistics=["time"],
            write_page_checksum=True,
        )
        write_atomically(self._segment_path(number), sink.getvalue())

    def remove(self, number: int) -> None:
        """Delete a segment, and its base."""
        self._segment_path(number).unlink(missing_ok=True)
        self.base_path(number).unlink(missing_ok=True)

    def remove_leftovers(self) -> None:
        """Delete what a killed process had half written, which may hold rows to be erased."""
        for partial in [*self.path.glob(".*.partial"), *self.path.glob("_snapshots/.*.partial")]:
            partial.unlink()
        wanted = {self.base_path(each.number) for each in self.segments() if each.header.base}
        for path in set(self.path.glob("_snapshots/*.snb")) - wanted:
            path.unlink()

    def write_base(self, number: int, contents: container.Contents) -> None:
        """Store the state from which a segment goes on, before the segment says that it has one."""
        self.base_path(number).parent.mkdir(exist_ok=True)
        write_atomically(self.base_path(number), *container.pieces(*contents))

    def read_base(self, number: int) -> FoldState:
        """The state from which that segment goes on."""
        return _read_state(self.base_path(number))[0]

    def write_checkpoint(self, state: FoldState, lineage: str) -> int:
        """Store the archiver's state, whose rows the segments must have. Gives its size."""
        header, arrays = state.to_contents()
        pieces = container.pieces(header | {"lineage": lineage}, arrays)
        write_atomically(self._checkpoint, *pieces)
        return sum(map(len, pieces))

    def read_checkpoint(self) -> tuple[FoldState, str] | None:
        """The archiver's state and its lineage, if it has stored any."""
        if not self._checkpoint.exists():
            return None
        state, header = _read_state(self._checkpoint)
        return state, header["lineage"]


def _read_state(path: Path) -> tuple[FoldState, dict[str, Any]]:
    try:
        contents = container.unpack(path.read_bytes())
        return FoldState.from_contents(contents), contents[0]
    except InvalidSnapshot as error:
        raise type(error)(f"{path}: {error}") from None


def _header_in(schema: pa.Schema, path: Path) -> Header:
    stored = msgspec.json.decode((schema.metadata or {})[_KEY])
    if stored["format"] > FORMAT:
        raise InvalidFile(f"{path} is from a later release; upgrade streamnb")
    return msgspec.convert(stored, Header)


@contextlib.contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, msgspec.MsgspecError, KeyError, OSError) as error:
        if getattr(error, "errno", None):  # The system's own, and not a failed checksum.
            raise
        raise InvalidFile(f"{path} is damaged, or is not the archiver's ({error})") from None
