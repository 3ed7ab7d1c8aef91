"""Results go to stdout and messages to stderr. Users' text is never markup or an escape code."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, get_args

import typer

from streamnb.model.values import Kind, printable
from streamnb.wire.keys import position_of

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from streamnb.files.chunk import Chunk
    from streamnb.files.dataset import Dataset

_NAMES_SHOWN = 12


def group(about: str) -> typer.Typer:
    """A group of commands, with help and errors in ordinary text."""
    return typer.Typer(
        help=about,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(printable(message), file=sys.stderr)


def print_json(*values: Any) -> None:
    """A line each, with other scripts left readable unless there is a control character."""
    import msgspec

    text = msgspec.json.Encoder().encode_lines(values).decode()
    if not text.replace("\n", "").isprintable():
        lines = text.split("\n")
        text = "\n".join(
            each if each.isprintable() else json.dumps(json.loads(each)) for each in lines
        )
    sys.stdout.write(text)


def console(stderr: bool = False) -> "Console":
    """A console that prints text as it is, as labels may look like rich's markup."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200  # A pipe would get 80 columns, and folded cells.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def table(rows: Iterable[Iterable[object]], left: int = 1, header: bool = True) -> "Table":
    """A table without lines. The first `left` columns are text, and the others figures."""
    from rich.table import Table
    from rich.text import Text

    first, *rest = ([Text(printable(str(cell))) for cell in row] for row in rows)
    result = Table(box=None, pad_edge=False, show_header=header)
    for index, title in enumerate(first):
        side: Any = "left" if index < left else "right"
        result.add_column(title, justify=side, overflow="fold", no_wrap=index >= left)
    if not header:
        result.add_row(*first)
    for row in rest:
        result.add_row(*row)
    return result


def listed(names: Iterable[object]) -> str:
    """The first names with commas between them, and how many more there are."""
    texts = list(map(str, names))
    text = ", ".join(texts[:_NAMES_SHOWN])
    if len(texts) > _NAMES_SHOWN:
        text += f" and {len(texts) - _NAMES_SHOWN:,} more"
    return text


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def clock_time(seconds: float) -> str:
    """A Unix time, in the local time zone."""
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def archive_remarks(archive: Mapping[str, Any] | None) -> Iterator[str]:
    """What is wrong with a model's archive, from what `status` says of it."""
    if not archive:
        return
    where = f"the archive {archive['directory']}"
    if not archive["position"]:
        yield f"{where} is too far behind, so the log was trimmed and it has a gap"
    elif not archive["is_running"]:
        yield f"no archiver is running for {where}; Redis keeps the log for it"
    for gap in archive["gaps"][-1:]:
        yield f"{where} has a gap that ends at {clock_time(position_of(gap)[0] / 1000)}"


def confirm(question: str, yes: bool) -> None:
    """Ask before something is lost, unless --yes was given. A no ends the command with 1."""
    if yes:
        return
    try:
        typer.confirm(printable(question), abort=True, err=True)
    except typer.Abort:
        say("Nothing was changed; --yes skips the question.")
        raise typer.Exit(1) from None


@contextlib.contextmanager
def progress(doing: str) -> Iterator[Callable[[float, float | None], None]]:
    """A bar that is drawn only on a terminal. The function takes how much is done, and of what."""
    from rich.progress import Progress

    with Progress(
        console=console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextlib.contextmanager
def file_progress(
    doing: str, kinds: bool = True
) -> Iterator[Callable[["Dataset"], Iterator["Chunk"]]]:
    """A function that goes through a file's chunks under a bar, and tells each column's kind."""
    told: set[str] = set()
    with progress(doing) as advance:

        def watched(dataset: "Dataset") -> Iterator["Chunk"]:
            for chunk in dataset:
                if kinds:
                    new = {name: kind for name, kind in chunk.kinds.items() if name not in told}
                    told.update(new)
                    _say_kinds(new)
                yield chunk
                advance(dataset.source.bytes_read(), dataset.source.size)

        yield watched


def _say_kinds(kinds: dict[str, Kind]) -> None:
    for kind in get_args(Kind):
        names = [name for name in kinds if kinds[name] == kind]
        if names:
            say(f"{kind}: {listed(names)}")
