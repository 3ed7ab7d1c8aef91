"""Feeding a file so that each of its rows is learned once, however often that is tried."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from streamnb.client.conversation import Conversation, Steps
from streamnb.client.learning import append_batch, wait
from streamnb.client.managing import change, status
from streamnb.client.overlaps import Ends, refuse_overlap
from streamnb.errors import InvalidFile, NoWorker
from streamnb.files.chunk import Chunk
from streamnb.files.dataset import Dataset
from streamnb.files.reading import Known
from streamnb.model.values import Kind, shown
from streamnb.wire.batches import FeedProgress, event_parts
from streamnb.wire.encoding import encode, paired

Opener = Callable[[Known], Dataset]


@dataclass
class Fed:
    sent: int = 0
    skipped: int = 0
    """Rows that an earlier feed had sent."""
    remarks: list[str] = field(default_factory=list)


class _Overtaken(Exception):
    """Redis's record of the file is not what this feed left: a failover, or a second feed."""


def feed(
    c: Conversation,
    open_file: Opener,
    again: bool,
    watched: Callable[[Dataset], Iterable[Chunk]] = iter,
    unlearn: bool = False,
) -> Steps[Fed]:
    fed = Fed()
    while True:
        known = Known.from_status((yield from status(c)))
        with open_file(known) as dataset:
            try:
                yield from _Feed(c, dataset, fed, known, open_file, unlearn).run(
                    watched(dataset), again
                )
            except _Overtaken:
                again = False
                continue
            except NoWorker as error:
                resumes = "; feeding the file again will resume it" * dataset.source.is_rereadable
                raise NoWorker(f"{error}; {fed.sent:,} rows were sent{resumes}") from None
            fed.remarks = dataset.remarks()
            return fed


class _Feed:
    def __init__(
        self,
        c: Conversation,
        dataset: Dataset,
        fed: Fed,
        known: Known,
        open_file: Opener,
        unlearn: bool,
    ) -> None:
        self.c, self.dataset, self.fed, self.reopen = (
            c,
            dataset,
            fed,
            functools.partial(open_file, known),
        )
        self.live_kinds, self.has_comma = known.kinds, known.decimal_comma
        self.unlearn = unlearn
        self.ends, self.ends_name = Ends(), ""
        self.file = ""
        """Named by its first row, so that a copy, or the same file grown, is recognised."""
        self.stored, self.done = "", FeedProgress()
        self.digest, self.rows = hashlib.sha256(), 0
        self.declared: dict[str, Kind] = {}

    def run(self, chunks: Iterable[Chunk], again: bool) -> Steps[None]:
        for chunk in chunks:
            if not self.rows and self.dataset.source.is_rereadable:
                yield from self._look_up(chunk, again)
            if self.file:
                self.ends.note(chunk)
            chunk = self._past_fed_rows(chunk)
            if len(chunk.rows):
                yield from () if self.unlearn else self._declare()
                yield from self._send(chunk)
                yield from self._keep_ends()
        if self.rows < self.done.rows:
            raise self._differs()

    def _look_up(self, chunk: Chunk, again: bool) -> Steps[None]:
        first = chunk.cut(0, 1)
        names = first.raw.column_names + ["to unlearn"] * self.unlearn
        self.file = hashlib.sha256(
            encode([names, self.dataset.label_column]) + first.content()
        ).hexdigest()[:32]
        stored = yield from self.c.call(("HGET", self.c.keys.key("feeds"), self.file))
        self.stored, self.done = (stored or b"").decode(), FeedProgress.parse(stored)
        if again:
            self.done = FeedProgress(run=max(self.done.run + 1, (yield from self.c.facts()).now))
        self.fed.skipped = max(self.done.rows - self.fed.sent, 0)
        alike = f"ends {hashlib.sha256(encode(names)).hexdigest()[:16]} "
        self.ends_name = alike + self.file
        if not stored and not again:
            found = paired((yield from self.c.call(("HGETALL", self.c.keys.key("feeds")))))
            if ends := [end for name, end in found.items() if name.startswith(alike.encode())]:
                with self.reopen() as dataset:
                    refuse_overlap(dataset, ends)

    def _keep_ends(self) -> Steps[None]:
        if name := self.ends_name:
            ends = f"{name} first", self.ends.first, f"{name} last", self.ends.last
            yield from self.c.call(("HSET", self.c.keys.key("feeds"), *ends))

    def _pass(self, chunk: Chunk) -> FeedProgress:
        self.rows += len(chunk.rows)
        if self.file:
            self.digest.update(chunk.content())
        return FeedProgress(self.done.run, self.rows, self.digest.hexdigest()[:32])

    def _past_fed_rows(self, chunk: Chunk) -> Chunk:
        count = max(self.done.rows - self.rows, 0)
        reached = self._pass(chunk.cut(0, count)) if count else self.done
        if reached.rows == self.done.rows and reached != self.done:
            raise self._differs()
        return chunk.cut(count)

    def _differs(self) -> InvalidFile:
        return InvalidFile(
            f"{self.dataset.name} starts like a file whose {self.done.rows:,} rows were fed"
            " before, but differs within them; --again sends all its rows, shared ones too"
        )

    def _declare(self) -> Steps[None]:
        columns = self.dataset.columns
        new = {name: kind for name, kind in columns.declared.items() if name not in self.declared}
        self.declared |= new
        # Skipping a column of this file is no reason for the model to skip it everywhere.
        new = {
            name: kind
            for name, kind in new.items()
            if kind != "ignore" or name not in self.live_kinds
        }
        for name, kind in new.items():
            if (live := self.live_kinds.get(name, kind)) != kind:
                raise InvalidFile(
                    f"{self.dataset.name}: --kind makes {shown(name)} {kind}, but it is {live} in"
                    " the model; `streamnb model configure` changes that"
                )
        comma = ("comma", "1") * (columns.marks.has_comma and not self.has_comma)
        if new or comma:
            yield from change(self.c, "declare", encode(new), *comma)
            self.has_comma |= bool(comma)

    def _send(self, chunk: Chunk) -> Steps[None]:
        start = 0
        for kind, data, rows in event_parts(*chunk[:4], self.unlearn):
            reached = str(self._pass(chunk.cut(start, start + rows)))
            position, _ = yield from append_batch(
                self.c, kind, data, self.file, self.stored, reached
            )
            if position == "overtaken":
                raise _Overtaken
            self.stored = reached
            self.fed.sent += rows
            start += rows


def wait_for_end(c: Conversation, grace: float) -> Steps[None]:
    """Wait until the whole log is learned, if a worker is alive or comes within `grace` seconds."""
    facts = yield from c.facts()
    with contextlib.suppress(NoWorker):
        if not facts.workers:
            return (yield from wait(c, facts.last, grace))
    if not (facts := (yield from c.facts())).workers:
        raise c.no_worker(facts)
    yield from wait(c, facts.last)
