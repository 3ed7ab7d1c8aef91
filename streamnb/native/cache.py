"""Machine code on disk, named by what it was made from and not by where that is installed."""

import contextlib
import functools
import hashlib
import importlib.machinery
import inspect
import logging
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime.nrt import rtsys

from streamnb.atomic import write_atomically

log = logging.getLogger(__name__)

_SHARED_SOURCES = (
    "native/*.py",
    "model/kernels/**/*.py",
    "model/forms.py",
    "model/times.py",
    "model/values.py",
    "model/words.py",
)
"""What any kernel may call, or take a constant from."""
_DIGEST = hashlib.sha256().digest_size


@functools.cache
def _directory() -> Path:
    """Named after all kernel sources, because an entry holds the code of all that it calls."""
    package = Path(__file__).parents[1]
    sources = sorted(path for pattern in _SHARED_SOURCES for path in package.glob(pattern))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    root = os.environ.get("STREAMNB_CACHE_DIR") or platformdirs.user_cache_dir("streamnb")
    return Path(root, digest.hexdigest()[:16])


@functools.cache
def _announce() -> None:
    """Say why the first start is slow, once, and only where somebody may be watching."""
    message = "compiling kernels for this machine, which happens only once"
    if log.isEnabledFor(logging.INFO):
        log.info(message)
    elif sys.stderr and sys.stderr.isatty():
        print(f"streamnb: {message}", file=sys.stderr)


class Cache(caching.NullCache):
    """One entry's machine code on disk, as a checksum and then a pickle.

    A file that is missing or damaged is compiled anew, and kept if the directory allows.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        abi = importlib.machinery.EXTENSION_SUFFIXES  # A free-threaded Python has its own.
        tools = sys.implementation.cache_tag, abi, numba.__version__, llvmlite.__version__
        checks_bounds = vars(numba.config)["BOUNDSCHECK"]
        key = repr((signature, tools, checks_bounds, codegen.magic_tuple())).encode()
        beside = sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
        digest = hashlib.sha256(key + b"".join(source.read_bytes() for source in beside))
        return _directory() / f"{function.__name__}-{digest.hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba asks this before it compiles. None makes it compile."""
        rtsys.initialize(context)  # `context.refresh` would also import all of numba's library.
        with contextlib.suppress(OSError):
            data = self._path(signature, context.codegen()).read_bytes()
            if hashlib.sha256(data[_DIGEST:]).digest() == data[:_DIGEST]:
                return compiler.CompileResult._rebuild(context, *pickle.loads(data[_DIGEST:]))
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """numba calls this with what it has compiled."""
        path = self._path(signature, result.codegen)
        data = serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, hashlib.sha256(data).digest() + data)
