"""Opening a path or standard input, and telling its format."""

import contextlib
import gzip
import io
import os
import shutil
import signal
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, cast

import pyarrow as pa

from streamnb.errors import InvalidFile
from streamnb.files.lines import Lines, LiveLines

CHUNK_ROWS = 8192
"""Kinds are inferred from the first chunk."""

_CHUNK_CELLS = 2**21
_FEWEST_ROWS = 256

Format = Literal["parquet", "arrow", "stream", "folder", "workbook", "text"]

_MAGIC: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "stream",
}
_QUIET_SECONDS = 0.5


def rows_per_chunk(columns: int) -> int:
    """Fewer in a very wide file, so that a chunk stays small in memory."""
    return max(_FEWEST_ROWS, min(CHUNK_ROWS, _CHUNK_CELLS // max(columns, 1)))


class Raw(NamedTuple):
    """Some rows as a parser gives them: maybe nested, and with no kinds yet."""

    rows: pa.Table | list[dict[str, Any]]
    lines: Sequence[int]
    """Where each row is in the file."""
    texts: Any = ()
    """The lines, or the table, that the rows were read from."""


class Source:
    """The bytes of a path, or with "-" of standard input. They are unzipped if they need it."""

    def __init__(self, path: str | os.PathLike[str], encoding: str) -> None:
        self.is_stdin = path == "-"
        self._encoding = encoding
        self._open = contextlib.ExitStack()
        self.folder = Path(path) if not self.is_stdin and Path(path).is_dir() else None
        """Which Spark and others write in place of one Parquet file. It has no bytes of its own."""
        opened = Path(os.devnull if self.folder else path)
        self._file: IO[bytes] = _own_stdin() if self.is_stdin else opened.open("rb")
        self.is_rereadable = not self.is_stdin and self._file.seekable()
        self.size: int | None = None
        """In bytes, when it was opened. A pipe has none."""
        if self.is_rereadable:  # Closing a pipe would wait for the thread that reads it.
            self._open.push(self._file)
            self.size = os.fstat(self._file.fileno()).st_size
        self._bytes = cast(io.BufferedReader, self._file)
        if self._bytes.peek(2).startswith(b"\x1f\x8b"):
            self._bytes = cast(io.BufferedReader, gzip.GzipFile(fileobj=self._file))

    def close(self) -> None:
        """Close the file and any temporary copy. A pipe stays open."""
        self._open.close()

    def bytes_read(self) -> int:
        """How far into its `size` the file has been read, for a progress bar."""
        return self._file.tell() if self.is_rereadable else 0

    def format(self) -> Format:
        """What the first bytes say the file is. Its name does not count."""
        if self.folder:
            return "folder"
        start = self._bytes.peek(8)
        for magic, name in _MAGIC.items():
            if start.startswith(magic):
                return name
        return "text"

    def lines(self, live: bool) -> Lines:
        """The file as text. `live` if it may still be written to."""
        encoding = "utf-8-sig" if self._encoding.lower() in ("utf-8", "utf8") else self._encoding
        try:
            text = io.TextIOWrapper(self._bytes, encoding, newline="")
        except LookupError:
            raise InvalidFile(f"there is no text encoding named {self._encoding!r}") from None
        if live and not self.is_rereadable:
            return LiveLines(text)
        utf8 = self._bytes if self.is_rereadable and encoding == "utf-8-sig" else None
        is_growing = self._is_growing if live else None
        return Lines(self._open.enter_context(text), is_growing, utf8)

    def _is_growing(self) -> bool:
        """Whether it is open for writing, or has grown after a moment's wait."""
        if _has_writer(self._file):
            return True
        age = time.time() - os.fstat(self._file.fileno()).st_mtime
        time.sleep(min(max(_QUIET_SECONDS - age, 0), _QUIET_SECONDS))
        return os.fstat(self._file.fileno()).st_size != self.size

    def seekable(self) -> IO[bytes]:
        """The bytes as a file that can be read in any order, as the binary formats need."""
        if not self.is_rereadable:
            raise InvalidFile("only text can be read from a pipe; give the file's path")
        if self._bytes is self._file:
            return self._file
        unpacked = self._open.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self._bytes, unpacked)
        return unpacked

    @contextlib.contextmanager
    def explaining_damage(self) -> Iterator[None]:
        """Turn errors of decoding and unzipping into an InvalidFile that says what to do."""
        try:
            yield
        except UnicodeError:
            raise InvalidFile(
                f"the text is not {self._encoding}; name its encoding with --encoding,"
                " such as cp1252, gbk or utf-16"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidFile(f"the compressed file is damaged or cut short ({error})") from None


def _own_stdin() -> IO[bytes]:
    """Python aborts if it exits while a thread waits in `sys.stdin`, so that is left alone."""
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    except OSError:
        return sys.stdin.buffer


def _has_writer(file: IO[bytes]) -> bool:
    """Linux grants no lease on a file that is open for writing. Elsewhere it cannot be told."""
    if sys.platform == "linux":
        import fcntl

        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The usual signal would kill us.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
