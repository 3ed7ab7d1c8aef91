"""Feeding a file so that each of its rows is learned once, however often that is tried."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from streamnb.client.appending import append_batch
from streamnb.client.conversation import Conversation, Steps
from streamnb.client.learning import wait
from streamnb.client.managing import change, status
from streamnb.client.overlaps import Ends, refuse_overlap
from streamnb.errors import InvalidFile, NoWorker
from streamnb.files.chunk import Chunk
from streamnb.files.dataset import Dataset
from streamnb.files.reading import Known
from streamnb.model.values import Kind, shown
from streamnb.wire.batches import event_parts
from streamnb.wire.encoding import encode, paired
from streamnb.wire.feeds import FeedProgress, Stretch

Opener = Callable[[Known], Dataset]


@dataclass
class Fed:
    """What a feed did, for the command to report."""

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
    """Send the rows of a file that have not been sent before, or with `again` all of them.

    `open_file` gets what the model knows, which helps it to read the columns alike. `watched` may
    wrap the chunks, to show progress. With `unlearn` the rows are taken back instead.
    """
    fed = Fed()
    while True:
        known = Known.from_status((yield from status(c)))
        with open_file(known) as dataset:
            attempt = _Attempt(c, dataset, fed, known, open_file, unlearn)
            try:
                yield from attempt.run(watched(dataset), again)
            except _Overtaken:
                again = False
                continue
            except NoWorker as error:
                message = f"{error}; {fed.sent:,} rows were sent"
                if dataset.source.is_rereadable:
                    message += "; feeding the file again will resume it"
                raise NoWorker(message) from None
            fed.remarks = dataset.remarks()
            return fed


class _Attempt:
    """One pass over a file, from its first row. A pipe has no record in Redis, and is just sent."""

    def __init__(
        self,
        c: Conversation,
        dataset: Dataset,
        fed: Fed,
        known: Known,
        open_file: Opener,
        unlearn: bool,
    ) -> None:
        self.c = c
        self.feeds_key = c.keys.key("feeds")
        self.dataset = dataset
        self.fed = fed
        self.reopen = functools.partial(open_file, known)
        self.unlearn = unlearn
        self.live_kinds = known.kinds
        self.model_has_comma = known.decimal_comma
        self.model_has_date_order = bool(known.date_order)
        self.declared: dict[str, Kind] = {}
        self.file = ""
        """Named by its first row, so that a copy, or the same file grown, is recognised."""
        self.stored = ""
        """Redis's record of the file's progress, as this attempt last saw or left it."""
        self.record = FeedProgress()
        """The same, read. With `again` it starts empty."""
        self.digests: dict[int, str] = {}
        """What the digest must be after so many rows, where rows that are not sent again end."""
        self.rows_read = 0
        self.digest = hashlib.sha256()
        self.ends = Ends()
        self.ends_name = ""

    def run(self, chunks: Iterable[Chunk], again: bool) -> Steps[None]:
        for chunk in chunks:
            if not self.rows_read and self.dataset.source.is_rereadable:
                yield from self._look_up(chunk, again)
            if self.file:
                self.ends.note(chunk)
            for part in self._cut_by_record(chunk):
                yield from self._send_what_is_new(part)
        if self.rows_read < max(self.digests, default=0):
            raise self._differs()
        self.fed.skipped = max(self.rows_read - self.fed.sent, 0)

    def _look_up(self, chunk: Chunk, again: bool) -> Steps[None]:
        """Name the file by its first chunk, and find out what became of its rows before."""
        first_row = chunk.cut(0, 1)
        names = list(first_row.raw.column_names)
        yield from self._read_record(names, first_row)
        if self.unlearn and self.record.has(is_taken_back=False) and not self._is_fed_file():
            # Some of a fed file's rows, among them its first, are a file of their own.
            yield from self._read_record([*names, "to unlearn"], first_row)
        if again:
            facts = yield from self.c.facts()
            self.record = FeedProgress(run=max(self.record.run + 1, facts.now))
        if self.unlearn:
            self.record = self.record.without_unfed_rows()
        self.digests = _digests(self.record, self.unlearn)

        same_columns = f"ends {hashlib.sha256(encode(names)).hexdigest()[:16]} "
        self.ends_name = same_columns + self.file
        if not self.record.has(self.unlearn) and not again:
            yield from self._refuse_overlap(same_columns.encode())

    def _read_record(self, names: list[str], first_row: Chunk) -> Steps[None]:
        identity = encode([names, self.dataset.label_column]) + first_row.content()
        self.file = hashlib.sha256(identity).hexdigest()[:32]
        stored = yield from self.c.call(("HGET", self.feeds_key, self.file))
        self.stored = (stored or b"").decode()
        self.record = FeedProgress.parse(stored)

    def _is_fed_file(self) -> bool:
        """Whether the file starts with all of the rows that its record says are learned."""
        rows_left, expected = max(_digests(self.record, is_taken_back=False).items())
        digest = hashlib.sha256()
        with self.reopen() as dataset:
            for chunk in dataset:
                digest.update(chunk.cut(0, rows_left).content())
                rows_left -= len(chunk.rows)
                if rows_left <= 0:
                    break
        return digest.hexdigest()[:32] == expected

    def _refuse_overlap(self, prefix: bytes) -> Steps[None]:
        """Compare the file with the ends of others, of the same columns, that went the same way."""
        records = paired((yield from self.c.call(("HGETALL", self.feeds_key))))
        ends = []
        for name, end in records.items():
            if name.startswith(prefix):
                file, _ = name.removeprefix(prefix).split()
                if FeedProgress.parse(records.get(file)).has(self.unlearn):
                    ends.append(end)
        if ends:
            with self.reopen() as dataset:
                refuse_overlap(dataset, ends)

    def _keep_ends(self) -> Steps[None]:
        if self.ends_name:
            first = f"{self.ends_name} first", self.ends.first
            last = f"{self.ends_name} last", self.ends.last
            yield from self.c.call(("HSET", self.feeds_key, *first, *last))

    def _advance(self, chunk: Chunk) -> Stretch:
        """Count these rows as read, and give the stretch up to their end."""
        self.rows_read += len(chunk.rows)
        if self.file:
            self.digest.update(chunk.content())
        return Stretch(self.rows_read, self.digest.hexdigest()[:32], self.unlearn)

    def _cut_by_record(self, chunk: Chunk) -> list[Chunk]:
        """The chunk in parts, each of which is wholly to be sent or wholly to be skipped."""
        edges = {self.rows_read, self.rows_read + len(chunk.rows)}
        for done, _ in self.record.stretches(self.unlearn):
            edges |= {each for each in (done.start, done.stop) if min(edges) < each < max(edges)}
        cuts = sorted(each - self.rows_read for each in edges)
        return [chunk.cut(start, stop) for start, stop in itertools.pairwise(cuts)]

    def _send_what_is_new(self, part: Chunk) -> Steps[None]:
        """Send the rows, unless an earlier feed has. Then they must not have changed."""
        rows = range(self.rows_read, self.rows_read + len(part.rows))
        if self.record.to_do(rows, self.unlearn):
            if not self.unlearn:
                yield from self._declare()
            yield from self._send(part)
            yield from self._keep_ends()
            return
        reached = self._advance(part)
        if self.digests.get(reached.end, reached.digest) != reached.digest:
            raise self._differs()

    def _differs(self) -> InvalidFile:
        done = "taken back" if self.unlearn else "fed"
        return InvalidFile(
            f"{self.dataset.name} starts like a file whose {max(self.digests):,} rows were {done}"
            " before, but differs within them; --again sends all its rows, shared ones too"
        )

    def _declare(self) -> Steps[None]:
        """Tell the model the kinds, decimal mark and date order that it would not find itself."""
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
            live = self.live_kinds.get(name, kind)
            if live != kind:
                raise InvalidFile(
                    f"{self.dataset.name}: --kind makes {shown(name)} {kind}, but it is {live} in"
                    " the model; `streamnb model configure` changes that"
                )
        styles: list[str] = []
        if columns.decimal_marks.has_comma and not self.model_has_comma:
            styles += "comma", "1"
            self.model_has_comma = True
        if columns.dates.order and not self.model_has_date_order:
            styles += "dates", columns.dates.order
            self.model_has_date_order = True
        if new or styles:
            yield from change(self.c, "declare", encode(new), *styles)

    def _send(self, chunk: Chunk) -> Steps[None]:
        start = 0
        parts = event_parts(chunk.rows, chunk.labels, chunk.weights, chunk.ids, self.unlearn)
        for kind, data, rows in parts:
            self.record = self.record.reaching(self._advance(chunk.cut(start, start + rows)))
            reached = str(self.record)
            position, _ = yield from append_batch(
                self.c, kind, data, self.file, self.stored, reached
            )
            if position == "overtaken":
                raise _Overtaken
            self.stored = reached
            self.fed.sent += rows
            start += rows


def _digests(record: FeedProgress, is_taken_back: bool) -> dict[int, str]:
    """The digests that a file must have for a feed to skip its rows in that state.

    Of those taken back only the latest are checked, as a file may have been edited in between.
    """
    if is_taken_back:
        return {record.rows: record.digest} if record.is_taken_back else {}
    return {rows.stop: digest for rows, digest in record.stretches(is_taken_back=False)}


def wait_for_end(c: Conversation, grace: float) -> Steps[None]:
    """Wait until the whole log is learned, if a worker is alive or comes within `grace` seconds."""
    facts = yield from c.facts()
    if not facts.workers:
        with contextlib.suppress(NoWorker):
            yield from wait(c, facts.last, grace)
            return
    facts = yield from c.facts()
    if not facts.workers:
        raise c.no_worker(facts)
    yield from wait(c, facts.last)
