"""Folding an archive's oldest rows into its base, and deleting them."""

import time

import filelock

from streamnb.archive.folder import Folder, Segment
from streamnb.archive.replaying import Replay, since_last_base
from streamnb.archive.selection import Selection

_MOST_SEGMENTS = 2  # At a time, as new rows wait meanwhile.
_PLAN_SECONDS = 3600  # After which its rebuild cannot be on its way any more.


def prune(folder: Folder, before: float) -> bool:
    """Delete segments that end before a time in milliseconds. Gives whether there may be more."""
    try:
        with folder.rebuilding.acquire(blocking=False):
            return _prune(folder, before)
    except filelock.Timeout:
        return False


def _prune(folder: Folder, before: float) -> bool:
    if any(time.time() - each.stat().st_mtime < _PLAN_SECONDS for each in folder.plans.glob("*")):
        return False
    segments = folder.segments()
    old = [each for each in segments[:-1][:_MOST_SEGMENTS] if each.header.through[0] < before]
    old = [each for each, first in zip(old, segments, strict=False) if each is first]
    if not old:
        return False
    last_base = since_last_base(segments)[0].number
    following = segments[len(old)]
    if following.number > last_base:
        _give_base(folder, [each for each in segments if each.number >= last_base], following)
    with folder.writing:
        for each in old:
            folder.remove(each.number)
    return True


def _give_base(folder: Folder, segments: list[Segment], following: Segment) -> None:
    earlier = [each for each in segments if each.number < following.number]
    replay = Replay(folder, segments, Selection(), None)
    replay.advance(earlier, earlier[-1].header.through)
    with folder.writing:
        folder.write_base(following.number, replay.state.to_contents())
        header, rows = folder.read(following.number)
        header.base = "kept"
        if header.start <= replay.base.header.settings_until:
            header.settings = replay.base.header.settings
            header.settings_until = replay.base.header.settings_until
        folder.write(following.number, header, rows)
