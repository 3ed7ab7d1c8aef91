"""What a rebuild changes in the archive, so that replaying it goes on giving the live model.

A plan is stored before the rebuilt model is sent, and carried out once the archiver has seen that
it took effect. So whichever process dies, the archive follows just the rebuilds that happened.
Carrying one out again does no harm.
"""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamnb.archive.folder import Folder, position_at
from streamnb.atomic import write_atomically
from streamnb.model import container
from streamnb.wire.keys import Position

_NAME = re.compile(r"[0-9a-f]{16}")


class Plan(msgspec.Struct):
    """The rows to mark as left out, or to erase, and what becomes of the base."""

    rows: dict[int, bytes]
    """By segment, their indexes as int64."""
    erases: bool
    base: int
    new_base: bytes = b""
    """A snapshot in its place."""
    settings: dict[str, Any] | None = None
    settings_until: Position = (0, 0)


def _path(folder: Folder, name: str) -> Path:
    return folder.plans / name


def is_pending(folder: Folder, name: str) -> bool:
    """Whether this archive has a plan of that name, which has not been carried out."""
    return bool(_NAME.fullmatch(name)) and _path(folder, name).exists()


def store(folder: Folder, name: str, plan: Plan) -> None:
    """Keep a plan until its rebuild shows in the log."""
    folder.plans.mkdir(exist_ok=True)
    write_atomically(_path(folder, name), msgspec.msgpack.encode(plan))


def discard_all(folder: Folder) -> None:
    """For when no rebuild is under way, and the archive has all that were sent."""
    for path in folder.plans.glob("*"):
        path.unlink()


def carry_out(folder: Folder) -> None:
    """Change the archive as the plan of each rebuild in it says."""
    with folder.writing:
        for _, header in folder.segments():
            if is_pending(folder, header.plan):
                path = _path(folder, header.plan)
                _carry_out(
                    folder, header.plan, msgspec.msgpack.decode(path.read_bytes(), type=Plan)
                )
                path.unlink()


def _carry_out(folder: Folder, name: str, plan: Plan) -> None:
    if plan.new_base:
        folder.write_base(plan.base, container.unpack(plan.new_base))
    for number, header in folder.segments():
        has_new_settings = number == plan.base and plan.settings
        has_stale_base = plan.erases and header.base and number < plan.base
        is_changed = number in plan.rows or has_new_settings or has_stale_base
        if not is_changed or name in header.plans_done:
            continue
        header, rows = folder.read(number)
        is_out = np.zeros(len(rows), bool)
        is_out[np.frombuffer(plan.rows.get(number, b""), np.int64)] = True
        if plan.erases:
            are_labels = np.asarray(rows["answer"].is_valid()) & ~np.asarray(rows["taken_back"])
            erased = (position_at(rows, i) for i in np.flatnonzero(is_out & are_labels))
            header.skipped = sorted([*header.skipped, *erased])
            rows = rows.filter(~is_out)
        else:
            is_out |= np.asarray(rows["left_out"])
            rows = rows.set_column(
                rows.column_names.index("left_out"), "left_out", pa.array(is_out)
            )
        if has_new_settings:
            header.settings = plan.settings
            header.settings_until = plan.settings_until
        if has_stale_base:
            folder.base_path(number).unlink(missing_ok=True)
        header.plans_done = [*header.plans_done, name]
        folder.write(number, header, rows)
