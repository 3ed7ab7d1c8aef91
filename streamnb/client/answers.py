"""What a prediction through Redis gives."""

import bisect
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple, Self, overload

import msgspec

from streamnb.client.reports import ExplanationReport, MaybeNone
from streamnb.model.values import Label, text_of
from streamnb.wire.encoding import keyed_by_text


@dataclass(slots=True)
class Answer:
    """A model's answer for one row.

    Attributes
    ----------
    label
        The chosen class. None if the model has learned nothing, or abstains.
    proba
        Each class's probability.
    position
        How far into the log the model had learned.
    ignored
        Features that added nothing, and why.
    explanation
        Why this label. None unless `explain` was asked for.

    Examples
    --------
    >>> answer = Answer("bad", {"good": 0.25, "bad": 0.75}, "1798761600000-0", {})
    >>> answer.proba[answer.label]
    0.75
    """

    label: Label | None
    proba: dict[Label, float]
    position: str
    ignored: dict[str, str]
    explanation: ExplanationReport | MaybeNone = None

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        """Make the answer that a worker sent.

        Parameters
        ----------
        reply
            The worker's JSON, decoded.

        Returns
        -------
        Answer
            With the labels in their own types.
        """
        proba = reply["proba"]
        if "labels" in reply:  # JSON's keys are text, so other labels come beside them.
            proba = dict(zip(reply["labels"], proba.values(), strict=True))
        return cls(
            reply["label"], proba, reply["position"], reply["ignored"], reply.get("explanation")
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the answer as it is on the wire.

        Returns
        -------
        dict
            Ready for JSON: the keys of `proba` are text.
        """
        reply: dict[str, Any] = {
            "label": self.label,
            "proba": keyed_by_text(self.proba),
            "position": self.position,
            "ignored": self.ignored,
        }
        if self.explanation:
            reply["explanation"] = self.explanation
        return reply


class _Part(NamedTuple):
    """One reply to a batch, with its numbers left as they came."""

    header: dict[str, Any]
    proba: "memoryview[float]"
    """Row after row, a number for each of the header's labels."""
    choices: "memoryview[int]"
    """For each row an index into those labels, or -1 or -2 for no answer."""

    def labels(self, start: int, stop: int) -> Iterator[Label | None]:
        by_choice = [*self.header["labels"], None, None]
        return map(by_choice.__getitem__, self.choices[start:stop])

    def answers(self, start: int, stop: int) -> Iterator[Answer]:
        labels = self.header["labels"]
        position = self.header["position"]
        ignored = self.header["ignored"]
        numbers = iter(self.proba[start * len(labels) :])
        for row, label in enumerate(self.labels(start, stop), start):
            proba = dict(zip(labels, numbers))  # noqa: B905 (It takes one row's numbers.)
            yield Answer(label, proba, position, ignored.get(str(row), {}) if ignored else {})

    def encodable_proba(self) -> Iterator[Any]:
        """For each row, something that msgspec encodes as its probabilities by label."""
        names = tuple(text_of(label, "a label") for label in self.header["labels"])
        if not names:
            return repeat({})
        columns = [self.proba[i :: len(names)].tolist() for i in range(len(names))]
        try:
            return map(_proba_type(names), *columns)
        except ValueError:  # msgspec takes no name that needs escaping.
            rows = zip(*columns, strict=True)
            return map(dict, map(zip, repeat(names), rows))

    def ignored_by_row(self) -> Iterator[dict[str, str]]:
        ignored = self.header["ignored"]
        if not ignored:
            return repeat({})
        rows = map(str, range(len(self.choices)))
        return map(ignored.get, rows, repeat({}))


@functools.lru_cache(4)
def _proba_type(names: tuple[str, ...]) -> Any:
    """A struct with a field for each class, named as the class is once encoded."""
    fields = {f"p{i}": name for i, name in enumerate(names)}
    return msgspec.defstruct("Proba", list(fields), rename=fields, gc=False)


class _Message(msgspec.Struct, gc=False):
    """An answer as `streamnb predict` prints it."""

    label: Label | None
    proba: Any
    position: str
    ignored: dict[str, str]
    line: int


class Answers(Sequence[Answer]):
    """The result of `predict_many`: one `Answer` for each row, made when it is looked at.

    Examples
    --------
    >>> from streamnb import Client
    >>> from streamnb.service.embedded import fake_server, worker_thread
    >>> rows = [{"color": "green"}, {"color": "pale"}]
    >>> with fake_server() as url, worker_thread(url, "default"), Client(url) as client:
    ...     answers = client.predict_many(rows, after=client.learn_many(rows, ["good", "bad"]))
    >>> answers.labels
    ['good', 'bad']
    >>> answers[-1].label
    'bad'
    """

    def __init__(self) -> None:
        self._parts: list[_Part] = []
        self._starts = [0]
        """Each part's first row, and then the number of rows."""

    def add_reply(self, reply: bytes) -> None:
        """Append the answers to a batch. The clients call this.

        Parameters
        ----------
        reply
            A line of JSON, then the probabilities as float64 and the choices as int32.
        """
        end = reply.index(b"\n")
        header = json.loads(reply[:end])
        body = memoryview(reply)[end + 1 :]
        size = 8 * header["rows"] * len(header["labels"])
        self._parts.append(_Part(header, body[:size].cast("d"), body[size:].cast("i")))
        self._starts.append(self._starts[-1] + header["rows"])

    @property
    def labels(self) -> list[Label | None]:
        """Every row's label, much faster than going through the answers."""
        return list(chain.from_iterable(part.labels(0, len(part.choices)) for part in self._parts))

    def to_messages(self, lines: Iterable[int]) -> Iterator[Any]:
        """Give the answers in a form that msgspec encodes five times as fast as dicts.

        Parameters
        ----------
        lines
            For each row, its line in a file.

        Returns
        -------
        iterator
            For each row, a struct of `label`, `proba`, `position`, `ignored` and `line`.
        """
        lines = iter(lines)
        for part in self._parts:
            labels = part.labels(0, len(part.choices))
            positions = repeat(part.header["position"])
            yield from map(
                _Message, labels, part.encodable_proba(), positions, part.ignored_by_row(), lines
            )

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Answer: ...
    @overload
    def __getitem__(self, index: slice) -> list[Answer]: ...
    def __getitem__(self, index: int | slice) -> Answer | list[Answer]:
        rows = range(len(self))[index]
        if isinstance(rows, range):
            return [self[row] for row in rows]
        number = bisect.bisect_right(self._starts, rows) - 1
        row = rows - self._starts[number]
        return next(self._parts[number].answers(row, row + 1))

    def __iter__(self) -> Iterator[Answer]:
        return chain.from_iterable(part.answers(0, len(part.choices)) for part in self._parts)

    def __repr__(self) -> str:
        return f"<{len(self):,} answers>"
