"""Reading a large file in blocks of whole lines, which threads parse while others are learned."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

import pyarrow as pa

Parser = Callable[[bytes], pa.Table | None]
"""Gives a row for each line, or None if any needs the rules. It must mostly free the GIL."""

BLOCK_BYTES = 2 * 2**20

_THREADS = 3
_BLOCKS_AHEAD = 24  # Enough to keep a core busy while the model's code is loaded.


def parsed_blocks(file: IO[bytes], parse: Parser) -> Iterator[tuple[bytes, pa.Table | None]]:
    """The rest of the file in blocks, in order, each with what `parse` made of it."""
    waiting: deque[tuple[bytes, Future[pa.Table | None]]] = deque()
    is_last_unended = False  # Nothing is read after that, as the line may grow with the file.
    with ThreadPoolExecutor(_THREADS, "parsing") as threads:
        while True:
            while len(waiting) < _BLOCKS_AHEAD and not is_last_unended:
                block = file.read(BLOCK_BYTES)
                if not block:
                    break
                block += file.readline()
                is_last_unended = not block.endswith(b"\n")
                parser = _leave_to_rules if is_last_unended else parse
                waiting.append((block, threads.submit(parser, block)))
            if not waiting:
                return
            block, table = waiting.popleft()
            yield block, table.result()


def _leave_to_rules(block: bytes) -> pa.Table | None:
    return None
