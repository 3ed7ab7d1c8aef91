"""What a prediction through Redis gives."""

import bisect
import functools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple, Self, overload

import msgspec

from streamnb.model.values import Label, text_of


@dataclass(slots=True)
class Answer:
    label: Label | None
    """None if the model has learned nothing, or abstains."""
    proba: dict[Label, float]
    position: str
    """How far into the log the model had learned."""
    ignored: dict[str, str]
    """Features that added nothing, and why."""
    explanation: dict[str, Any] | None = None

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        proba = reply["proba"]
        if "labels" in reply:
            proba = dict(zip(reply["labels"], proba.values(), strict=True))
        return cls(
            reply["label"], proba, reply["position"], reply["ignored"], reply.get("explanation")
        )

    def to_dict(self) -> dict[str, Any]:
        """The reply as it is on the wire."""
        proba = self.proba
        if {*map(type, proba)} != {str}:
            proba = {text_of(label, "a label"): p for label, p in proba.items()}
        reply = {
            "label": self.label,
            "proba": proba,
            "position": self.position,
            "ignored": self.ignored,
        }
        return reply | {"explanation": self.explanation} if self.explanation else reply


class _Part(NamedTuple):
    header: dict[str, Any]
    proba: "memoryview[float]"
    choices: "memoryview[int]"

    def labels(self, start: int, stop: int) -> Iterator[Label | None]:
        return map([*self.header["labels"], None, None].__getitem__, self.choices[start:stop])

    def answers(self, start: int, stop: int) -> Iterator[Answer]:
        labels, position, ignored = (self.header[key] for key in ("labels", "position", "ignored"))
        numbers = iter(self.proba[start * len(labels) :])
        for row, label in enumerate(self.labels(start, stop), start):
            proba = dict(zip(labels, numbers))  # noqa: B905
            yield Answer(label, proba, position, ignored.get(str(row), {}) if ignored else {})


def likeliest(proba: dict[Label, float], top: int) -> dict[Label, float]:
    """The first of the classes by probability, in that order."""
    return dict(Counter(proba).most_common(top))


@functools.lru_cache(4)
def _proba_type(names: tuple[str, ...]) -> Any:
    fields = {f"p{i}": name for i, name in enumerate(names)}
    return msgspec.defstruct("Proba", list(fields), rename=fields, gc=False)


class _Message(msgspec.Struct, gc=False):
    label: Label | None
    proba: Any
    position: str
    ignored: dict[str, str]
    line: int


class Answers(Sequence[Answer]):
    """One `Answer` for each row, made when it is looked at."""

    def __init__(self) -> None:
        self._parts: list[_Part] = []
        self._starts = [0]

    def add_reply(self, reply: bytes) -> None:
        end = reply.index(b"\n")
        header, body = json.loads(reply[:end]), memoryview(reply)[end + 1 :]
        size = 8 * header["rows"] * len(header["labels"])
        self._parts.append(_Part(header, body[:size].cast("d"), body[size:].cast("i")))
        self._starts.append(self._starts[-1] + header["rows"])

    @property
    def labels(self) -> list[Label | None]:
        """Every row's label, much faster than going through the answers."""
        return list(chain.from_iterable(part.labels(0, len(part.choices)) for part in self._parts))

    def to_messages(self, lines: Iterable[int]) -> Iterator[Any]:
        """Each answer with its line, for msgspec to encode. Dicts would take five times as long."""
        lines = iter(lines)
        for part in self._parts:
            header, rows = part.header, len(part.choices)
            names = tuple(text_of(label, "a label") for label in header["labels"])
            columns = [part.proba[i :: len(names)].tolist() for i in range(len(names))]
            try:
                proba = map(_proba_type(names), *columns) if names else repeat({})
            except ValueError:  # msgspec takes no name that needs escaping.
                proba = map(dict, map(zip, repeat(names), zip(*columns, strict=True)))
            ignored = (
                map(header["ignored"].get, map(str, range(rows)), repeat({}))
                if header["ignored"]
                else repeat({})
            )
            yield from map(
                _Message, part.labels(0, rows), proba, repeat(header["position"]), ignored, lines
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
