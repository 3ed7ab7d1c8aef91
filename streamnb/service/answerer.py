"""Taking requests from the consumer group, holding those that must wait, and replying once."""

import time
from typing import NamedTuple

from streamnb.errors import InvalidRow
from streamnb.fold.state import State
from streamnb.model.values import name_of, shown
from streamnb.service import replies
from streamnb.service.logs import ModelLog
from streamnb.service.recent import RecentRequests
from streamnb.wire import messages
from streamnb.wire.channel import Channel
from streamnb.wire.encoding import Entry, Fields, dumps, encode, paired, within
from streamnb.wire.keys import GROUP, START, Keys, Position, position_of
from streamnb.wire.link import Command, Link
from streamnb.wire.messages import LONGEST_TIMEOUT, TOKEN, Question, Request
from streamnb.wire.scripts import script

REPLY_LIST_SECONDS = 60
TAKE_OVER_MILLISECONDS = 2000
MOST_WAITING = 10_000

_PER_READ = 256


class Held(NamedTuple):
    after: Position
    deadline: float
    question: Question
    fields: Fields | None


class Answerer:
    def __init__(self, keys: Keys, name: str, channel: Channel, link: Link) -> None:
        self.keys, self.name, self.channel, self.link = keys, name, channel, link
        self.log = ModelLog(keys.model)
        self.awaiting_checkpoint: dict[bytes, str] = {}
        """Requests for a checkpoint, with their tokens, until `confirm_checkpoint` replies."""
        self.awaited = 0
        """How many entries that checkpoint must have consumed."""
        self.prediction_bytes = 0
        """What remembered predictions may take in Redis, unless the model's settings say."""
        self.held: dict[bytes, Held] = {}
        self.clock_offset = 0.0
        """Redis's clock less ours, in seconds. A request's age is measured on Redis's."""
        self.counts = {"answered": 0, "failed": 0, "dropped": 0}
        self.recent = RecentRequests()
        self.just_answered: list[bytes] = []
        read = "XREADGROUP", "GROUP", GROUP, name, "COUNT", _PER_READ
        streams = "STREAMS", keys.requests, ">"
        self._read: Command = (*read, *channel.block, *streams)
        self._read_at_once: Command = (*read, *streams)
        self._streaming = False
        self._replies: list[bytes | str] = []
        self._remembered: list[bytes | str] = []
        self._size, self._remembering = 0, (0, 1)
        self._looked = "", 0.0

    def stop(self) -> None:
        """What was taken and not answered stays pending in Redis, and is taken over."""
        self.channel.close()
        self.held.clear()
        self.awaiting_checkpoint.clear()
        self._replies, self._remembered = [], []

    def step(self, state: State, read_on: bool = True) -> None:
        if not self.channel.block and read_on:  # Such a read is answered at once.
            self._read_on()
        if (received := self.channel.receive()) is not None:
            entries = received[-1][0][1] if received[-1] else []
            # Under load, Redis sends the last replies and fetches more while these are answered.
            self._streaming = read_on and len(entries) == _PER_READ
            if self._streaming:
                self.channel.read(*self._sending(), self._read_at_once)
                self.channel.wake()
            self._take(state, entries)
        if self.channel.block and read_on:
            self._read_on()
        if self.held:
            self._release(state)
        if self._replies and not self._streaming:
            self._send_now()

    def _read_on(self) -> None:
        if not self.channel.expected and self.channel.is_worth_reading:
            self.channel.read(*self._sending(), self._read)

    def latencies(self) -> list[float]:
        now = time.time() + self.clock_offset
        return [max(now - _arrival(entry), 0.0) for entry in self.just_answered]

    def confirm_checkpoint(self, state: State) -> None:
        while self.awaiting_checkpoint:
            self._replies += (
                *self.awaiting_checkpoint.popitem(),
                replies.position_reply(state),
            )
            self._send_now()

    def take_over(self, state: State) -> None:
        """Answer what a worker took and left, because it died or is behind."""
        claim = "XAUTOCLAIM", self.keys.requests, GROUP, self.name, TAKE_OVER_MILLISECONDS
        cursor = START
        for _ in range(64):
            cursor, entries, *_ = self.link.call((*claim, cursor, "COUNT", _PER_READ))
            self._take(state, [each for each in entries if each and not self._is_waiting(each[0])])
            self._send_now()
            if position_of(cursor) == (0, 0):
                return

    def _is_waiting(self, entry: bytes) -> bool:
        return entry in self.held or entry in self.awaiting_checkpoint

    def _take(self, state: State, entries: list[Entry]) -> None:
        now, limit = time.time() + self.clock_offset, state.config.limits.event_bytes
        for entry, flat in entries:
            try:
                question, fields = _read(flat, limit)
                after = None if question.after is None else position_of(question.after)
            except InvalidRow as error:
                self._fail(entry, replies.salvaged_token(flat), "bad_request", str(error))
                continue
            if fields is None or b"ask" not in fields:
                self.recent.add(flat)
            deadline = _arrival(entry) + question.timeout
            if now > deadline:
                self.counts["dropped"] += 1
                self._replies += entry, "", b""
            elif not after or after <= position_of(state.progress.position):
                self._answer(state, entry, question, fields)
            elif len(self.held) < MOST_WAITING:
                self.held[entry] = Held(after, deadline, question, fields)
                self._looked = "", 0.0
            else:
                self._fail(
                    entry, question.reply, "busy", "too many requests are waiting for a position"
                )

    def _release(self, state: State) -> None:
        position, now = state.progress.position, time.time() + self.clock_offset
        pause = len(self.held) * 1e-6 if position != self._looked[0] else 0.02
        if 0 <= now - self._looked[1] < pause:
            return
        self._looked, reached = (position, now), position_of(position)
        for entry, (after, deadline, question, fields) in list(self.held.items()):
            if after > reached and now <= deadline:
                continue
            del self.held[entry]
            if after <= reached:
                self._answer(state, entry, question, fields)
            else:
                message = f"the model is at {position}, not yet at {question.after}"
                self._fail(entry, question.reply, "behind", message)
            if len(self._replies) >= 3 * _PER_READ:
                self._send_now()

    def _answer(
        self, state: State, entry: bytes, question: Question, fields: Fields | None
    ) -> None:
        try:
            if fields is None:
                reply = self._predict(state, entry, question)  # type: ignore[arg-type]
            elif fields.get(b"ask") == b"checkpoint":
                self.awaiting_checkpoint[entry], self.awaited = (
                    question.reply,
                    state.progress.consumed,
                )
                return
            elif fields.get(b"ask") == b"status":
                reply = encode(state.summary() | {"inputs": self.recent.compared(state)})
            elif b"ask" in fields:
                reply = replies.position_reply(state, fields.get(b"event"))
            else:
                reply = replies.batch_reply(state, fields)
        except InvalidRow as error:
            code = "too_large" if isinstance(error, replies.TooLarge) else "bad_row"
            self._fail(entry, question.reply, code, error)
            return
        except Exception as error:  # Or it would stop each worker that took the request over.
            self.log.exception(
                "request %s failed in a way that is a bug in streamnb", entry.decode()
            )
            self._fail(entry, question.reply, "internal", repr(error)[:200])
            return
        self._replies += entry, question.reply, reply
        self._size += len(reply)
        if self._size > replies.MOST_BYTES:
            self._send_now()
        if fields is None or b"ask" not in fields:
            self.counts["answered"] += 1
            self.just_answered.append(entry)

    def _predict(self, state: State, entry: bytes, request: Request) -> bytes:
        reply = replies.row_reply(state, request)
        if request.id is not None:
            answer = {name: reply[name] for name in ("label", "proba", "position")}
            given = encode(answer | {"time": _arrival(entry)})
            record = given + b"\n" + dumps(request.features)
            self._remembered += entry, name_of(request.id, "the id"), record
            reply["id"], late = request.id, state.config.late_labels
            self._size += len(record)
            # Dropping rows that wait for a default label would leave only the reported ones.
            self._remembering = late.max_bytes or self.prediction_bytes, int(late.default is None)
        return encode(reply if request.top is None else replies.with_top(reply, request.top))

    def _fail(self, entry: bytes, token: str, code: str, message: str | InvalidRow) -> None:
        self.counts["failed"] += code != "behind"
        if not token and self.counts["failed"].bit_count() == 1:  # Ever more rarely.
            self.log.warning("request %s has no usable reply token: %s", entry.decode(), message)
        self._replies += entry, token, replies.error_reply(code, message)

    def _sending(self) -> list[Command]:
        if not self._replies:
            return []
        replying, remembered = (GROUP, REPLY_LIST_SECONDS, *self._replies), self._remembered
        lists = [f"replies:{token!s}" for token in set(self._replies[1::3])]
        self._replies, self._remembered, self._size = [], [], 0
        if not remembered:
            return [script("reply", self.keys, *replying, more_keys=lists)]
        arguments = *self._remembering, len(remembered), *remembered, *replying
        return [script("remember", self.keys, *arguments, more_keys=lists)]

    def _send_now(self) -> None:
        for command in self._sending():
            self.link.call(command)


def _arrival(entry: bytes) -> float:
    return int(entry[: entry.index(b"-")]) / 1000


def _read(flat: list[bytes], limit: int) -> tuple[Question, Fields | None]:
    """The fields too, unless it asks about one row."""
    question: Question
    fields = None if len(flat) == 2 and flat[0] == b"json" else paired(flat)
    if fields and b"json" not in fields:
        raise InvalidRow("a request needs a field named 'json'")
    data = fields[b"json"] if fields else flat[1]
    if not fields or fields.keys().isdisjoint((b"ask", b"arrow", b"jsonl")):
        question, fields = messages.read_request(within(data, limit, "event_bytes")), None
    elif fields.get(b"ask", b"status") in (b"status", b"position", b"checkpoint"):
        question = messages.read_question(within(data, max(limit, 1024), "event_bytes"))
    else:
        raise InvalidRow("ask must be status, position or checkpoint")
    if not TOKEN.fullmatch(question.reply):
        raise InvalidRow(f"the reply token {shown(question.reply)} must match {TOKEN.pattern}")
    if not fields and question.top is not None and question.top < 1:  # type: ignore[attr-defined]
        raise InvalidRow("top must be at least 1")
    if not 0 < question.timeout <= LONGEST_TIMEOUT:
        raise InvalidRow(f"the timeout must be above 0 and at most {LONGEST_TIMEOUT} seconds")
    return question, fields
