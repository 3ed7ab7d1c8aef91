"""Taking requests from the consumer group, and replying to each once.

A request may have to wait, for the fold to reach its `after` position or for a checkpoint. Replies
are gathered and sent together, along with the next read where that is possible.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

from streamnb.errors import InvalidRow
from streamnb.fold.state import FoldState
from streamnb.model.values import name_of
from streamnb.service import replies, requests
from streamnb.service.logs import ModelLog
from streamnb.service.recent import RecentRequests
from streamnb.wire.channel import Channel
from streamnb.wire.encoding import Entry, Fields, encode, prediction_record
from streamnb.wire.keys import GROUP, START, Keys, Position, position_of
from streamnb.wire.link import Command, Link
from streamnb.wire.messages import Question, Request
from streamnb.wire.scripts import script

REPLY_LIST_SECONDS = 60
TAKE_OVER_MILLISECONDS = 2000
MOST_WAITING = 10_000

_PER_READ = 256
_MOST_TAKE_OVER_READS = 64
_VALUES_PER_REPLY = 3  # In the script's arguments: the request's id, its token and the reply.


class WaitingRequest(NamedTuple):
    """A request whose `after` position has not been folded yet."""

    after: Position
    deadline: float
    question: Question
    fields: Fields | None


@dataclass(slots=True)
class RequestCounts:
    """What became of the requests that this replica took."""

    answered: int = 0
    failed: int = 0
    dropped: int = 0


class Answerer:
    """Answers one model's requests, which all its workers share as a consumer group."""

    def __init__(self, keys: Keys, name: str, channel: Channel, link: Link) -> None:
        self.keys = keys
        self.name = name
        self.channel = channel
        self.link = link
        self.log = ModelLog(keys.model)
        self.awaiting_position: dict[bytes, WaitingRequest] = {}
        self.awaiting_checkpoint: dict[bytes, str] = {}
        """Requests for a checkpoint, with their tokens, until `confirm_checkpoint` replies."""
        self.checkpoint_must_cover = 0
        """How many entries that checkpoint must have consumed."""
        self.prediction_bytes = 0
        """What remembered predictions may take in Redis, unless the model's settings say."""
        self.clock_offset = 0.0
        """Redis's clock less ours, in seconds. A request's age is measured on Redis's."""
        self.counts = RequestCounts()
        self.recent = RecentRequests()
        self.just_answered: list[bytes] = []
        """The ids of answered predictions, until the worker has measured their latencies."""

        read = "XREADGROUP", "GROUP", GROUP, name, "COUNT", _PER_READ
        streams = "STREAMS", keys.requests, ">"
        self._read: Command = (*read, *channel.block, *streams)
        self._read_at_once: Command = (*read, *streams)
        self._is_under_load = False

        # What the next script is given. The lists are flat, as its arguments are.
        self._replies: list[bytes | str] = []
        self._to_remember: list[bytes | str] = []
        self._unsent_bytes = 0
        self._room_to_remember = 0
        self._may_drop_unlabelled = True

        # Where the fold was, and when, at the last look through `awaiting_position`.
        self._looked_at_position = ""
        self._looked_at_time = 0.0

    def stop(self) -> None:
        """What was taken and not answered stays pending in Redis, and is taken over."""
        self.channel.close()
        self.awaiting_position.clear()
        self.awaiting_checkpoint.clear()
        self._replies = []
        self._to_remember = []

    def step(self, state: FoldState, read_on: bool = True) -> None:
        """Answer what has come and what need wait no longer. With `read_on`, ask for more."""
        if not self.channel.block and read_on:  # Such a read is answered at once.
            self._read_on()
        received = self.channel.receive()
        if received is not None:
            entries = []
            # Any reply before the last is that of the script which was sent along.
            streams = received[-1]
            if streams:
                _, entries = streams[0]
            # Under load, Redis sends the last replies and fetches more while these are answered.
            self._is_under_load = read_on and len(entries) == _PER_READ
            if self._is_under_load:
                self.channel.read(*self._take_unsent(), self._read_at_once)
                self.channel.wake()
            self._take(state, entries)
        if self.channel.block and read_on:
            self._read_on()
        if self.awaiting_position:
            self._release(state)
        if self._replies and not self._is_under_load:
            self._send_now()

    def _read_on(self) -> None:
        if not self.channel.expected and self.channel.is_worth_reading:
            self.channel.read(*self._take_unsent(), self._read)

    def latencies(self) -> list[float]:
        """The seconds since each request in `just_answered` arrived in Redis."""
        now = time.time() + self.clock_offset
        return [max(now - requests.arrival(entry), 0.0) for entry in self.just_answered]

    def confirm_checkpoint(self, state: FoldState) -> None:
        """Tell all who asked for a checkpoint that Redis has it."""
        while self.awaiting_checkpoint:
            entry, token = self.awaiting_checkpoint.popitem()
            self._replies += entry, token, replies.position_reply(state)
            self._send_now()

    def take_over(self, state: FoldState) -> None:
        """Answer what a worker took and left, because it died or is behind."""
        claim = "XAUTOCLAIM", self.keys.requests, GROUP, self.name, TAKE_OVER_MILLISECONDS
        cursor = START
        for _ in range(_MOST_TAKE_OVER_READS):
            cursor, entries, *_ = self.link.call((*claim, cursor, "COUNT", _PER_READ))
            left = [each for each in entries if each and not self._is_waiting(each[0])]
            self.answer_now(state, left)
            if position_of(cursor) == (0, 0):
                return

    def answer_now(self, state: FoldState, entries: list[Entry]) -> None:
        """Take requests that were not read from the channel, and send the replies."""
        self._take(state, entries)
        self._send_now()

    def _is_waiting(self, entry: bytes) -> bool:
        return entry in self.awaiting_position or entry in self.awaiting_checkpoint

    def _take(self, state: FoldState, entries: list[Entry]) -> None:
        """Answer each request, refuse it, drop it as too old, or have it wait for its position."""
        now = time.time() + self.clock_offset
        limit = state.config.limits.event_bytes
        self.recent.forget_if_erased(state)
        for entry, flat in entries:
            if flat[0] == b"served":  # By a mirror, which sends some rows for the check of inputs.
                self.recent.add(flat)
                self._replies += entry, "", b""
                continue
            try:
                question, fields = requests.read(flat, limit)
                after = None if question.after is None else position_of(question.after)
            except InvalidRow as error:
                self._fail(entry, replies.salvaged_token(flat), "bad_request", str(error))
                continue
            is_prediction = fields is None or b"ask" not in fields
            if is_prediction:
                self.recent.add(flat)
            deadline = requests.arrival(entry) + question.timeout
            if now > deadline:
                self.counts.dropped += 1
                self._replies += entry, "", b""  # Without a token the request is only deleted.
            elif not after or after <= position_of(state.progress.position):
                self._answer(state, entry, question, fields)
            elif len(self.awaiting_position) < MOST_WAITING:
                self.awaiting_position[entry] = WaitingRequest(after, deadline, question, fields)
                self._looked_at_position = ""
                self._looked_at_time = 0.0
            else:
                self._fail(
                    entry, question.reply, "busy", "too many requests are waiting for a position"
                )

    def _release(self, state: FoldState) -> None:
        """Answer the waiting requests whose position is reached, and fail those out of time."""
        position = state.progress.position
        now = time.time() + self.clock_offset
        # A look goes through them all, so looking at every step would starve the fold.
        has_moved = position != self._looked_at_position
        pause = len(self.awaiting_position) * 1e-6 if has_moved else 0.02
        if 0 <= now - self._looked_at_time < pause:
            return
        self._looked_at_position = position
        self._looked_at_time = now
        reached = position_of(position)
        for entry, (after, deadline, question, fields) in list(self.awaiting_position.items()):
            if after > reached and now <= deadline:
                continue
            del self.awaiting_position[entry]
            if after <= reached:
                self._answer(state, entry, question, fields)
            else:
                message = f"the model is at {position}, not yet at {question.after}"
                self._fail(entry, question.reply, "behind", message)
            if len(self._replies) >= _VALUES_PER_REPLY * _PER_READ:
                self._send_now()

    def _answer(
        self, state: FoldState, entry: bytes, question: Question, fields: Fields | None
    ) -> None:
        """Work out one request's reply, and add it to those that wait to be sent."""
        ask = None if fields is None else fields.get(b"ask")
        try:
            if fields is None:
                reply = self._predict(state, entry, question)  # type: ignore[arg-type]
            elif ask == b"checkpoint":
                self.awaiting_checkpoint[entry] = question.reply
                self.checkpoint_must_cover = state.progress.consumed
                return
            elif ask == b"status":
                reply = encode(state.summary() | {"inputs": self.recent.compared(state)})
            elif ask == b"position":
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
        self._unsent_bytes += len(reply)
        if self._unsent_bytes > replies.MOST_BYTES:
            self._send_now()
        if ask is None:
            self.counts.answered += 1
            self.just_answered.append(entry)

    def _predict(self, state: FoldState, entry: bytes, request: Request) -> bytes:
        """The reply for one row. If it has an id, the row is remembered for a late label."""
        reply = replies.row_reply(state, request)
        if request.id is not None:
            answer = reply["label"], reply["proba"], reply["position"]
            record = prediction_record(*answer, requests.arrival(entry), request.features)
            self._to_remember += entry, name_of(request.id, "the id"), record
            self._unsent_bytes += len(record)
            reply["id"] = request.id
            late = state.config.late_labels
            self._room_to_remember = late.max_bytes or self.prediction_bytes
            # Dropping rows that wait for a default label would leave only the reported ones.
            self._may_drop_unlabelled = late.default is None
        return encode(reply if request.top is None else replies.with_top(reply, request.top))

    def _fail(self, entry: bytes, token: str, code: str, message: str | InvalidRow) -> None:
        if code != "behind":
            self.counts.failed += 1
        is_power_of_two = self.counts.failed.bit_count() == 1
        if not token and is_power_of_two:  # So that a flood is logged ever more rarely.
            self.log.warning("request %s has no usable reply token: %s", entry.decode(), message)
        self._replies += entry, token, replies.error_reply(code, message)

    def _take_unsent(self) -> list[Command]:
        """The script that sends the gathered replies, if there are any. The caller must run it."""
        if not self._replies:
            return []
        replying = (GROUP, REPLY_LIST_SECONDS, *self._replies)
        tokens = set(self._replies[1::_VALUES_PER_REPLY])
        lists = [f"replies:{token!s}" for token in tokens]
        to_remember = self._to_remember
        self._replies = []
        self._to_remember = []
        self._unsent_bytes = 0
        if not to_remember:
            return [script("reply", self.keys, *replying, more_keys=lists)]
        rules = self._room_to_remember, int(self._may_drop_unlabelled)
        arguments = *rules, len(to_remember), *to_remember, *replying
        return [script("remember", self.keys, *arguments, more_keys=lists)]

    def _send_now(self) -> None:
        for command in self._take_unsent():
            self.link.call(command)
