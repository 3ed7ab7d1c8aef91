"""Reading a large file in blocks of whole lines, which threads parse while others are learned."""

import io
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
    waiting: deque[tuple[bytes, Future[pa.Table | None]]] = deque()
    with ThreadPoolExecutor(_THREADS, "parsing") as threads:
        while True:
            while len(waiting) < _BLOCKS_AHEAD and (block := file.read(BLOCK_BYTES)):
                block += file.readline()
                is_whole = block.endswith(b"\n")
                waiting.append(
                    (block, threads.submit(parse if is_whole else lambda _: None, block))
                )
                if not is_whole:  # The file may grow, and this line with it.
                    file = io.BytesIO()
            if not waiting:
                return
            block, table = waiting.popleft()
            yield block, table.result()
