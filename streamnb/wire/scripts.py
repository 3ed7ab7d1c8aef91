"""The Lua scripts in `lua/`, each an atomic step on one model's keys."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import Any

from streamnb.wire.keys import Keys
from streamnb.wire.link import Command

_INCLUDE = re.compile(r"^-- include (\w+)$", re.MULTILINE)
_KEY = re.compile(r"prefix \.\. '(\w+)'")
_MOST_ARGUMENTS = 2000
_COMMENT_OR_INDENT = re.compile(r"^ +| *--.*$", re.MULTILINE)


def _text(name: str) -> str:
    """A script, with each `-- include` line replaced by the file that it names."""
    text = (resources.files(__package__) / "lua" / f"{name}.lua").read_text(encoding="utf-8")
    return _INCLUDE.sub(lambda match: _text(match[1]), text)


@functools.cache
def _source(name: str) -> tuple[bytes, list[str]]:
    """A script without its comments, and the names of the keys that it uses.

    It is kept short because each call sends it whole, which no SCRIPT FLUSH or failover can break.
    """
    text = _COMMENT_OR_INDENT.sub("", _text("_keys") + _text(name))
    text = re.sub(r"\n+", "\n", text)
    return text.encode(), list(dict.fromkeys(["meta", "nothing", *_KEY.findall(text)]))


@functools.lru_cache(2**12)
def _with_keys(name: str, prefix: str) -> tuple[bytes, list[str]]:
    source, names = _source(name)
    return source, [prefix + each for each in names]


def load_all() -> None:
    """Read every script now, so that a process that runs out of file descriptors still has them."""
    for path in (resources.files(__package__) / "lua").iterdir():
        _source(path.name.removesuffix(".lua"))


def script(
    name: str, keys: Keys, *arguments: str | bytes | int | float, more_keys: Iterable[str] = ()
) -> Command:
    """The command that runs `lua/<name>.lua` on a model's keys.

    It declares the key `nothing`, which never exists. So while a Cluster slot migrates, Redis
    refuses the whole script, where it might otherwise stop one half way.
    """
    source, declared = _with_keys(name, keys.prefix)
    more = [keys.prefix + each for each in more_keys]
    return ("EVAL", source, len(declared) + len(more), *declared, *more, *arguments)


def portions(items: Iterable[Sequence[Any]], most_bytes: int = 4 * 2**20) -> Iterator[list[Any]]:
    """The items' arguments, in lists that even a managed service takes in one command."""
    arguments: list[Any] = []
    size = 0
    for item in items:
        more = sum(len(each) for each in item if isinstance(each, bytes))
        if arguments and (size + more > most_bytes or len(arguments) >= _MOST_ARGUMENTS):
            yield arguments
            arguments = []
            size = 0
        arguments += item
        size += more
    if arguments:
        yield arguments
