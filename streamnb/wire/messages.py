"""The JSON messages that any Redis client may send. Values are checked where they are used.

`python -m streamnb.wire.messages` prints their JSON Schema.
"""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema

from streamnb.errors import InvalidRow
from streamnb.model.options import reason

TOKEN = re.compile(r"[A-Za-z0-9_.-]{1,128}")
LONGEST_TIMEOUT = 3600
_SURELY_SHALLOW = 100
_BRACKET = ord("[")

_SCALAR = ["string", "number", "boolean"]

Scalar = Annotated[Any, WithJsonSchema({"type": _SCALAR})]
Features = Annotated[dict[str, Any], WithJsonSchema({"type": "object"})]


class Message(BaseModel):
    """The base of all messages, which refuse unknown fields and convert no types."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Event(Message):
    """A labelled row, for the events stream."""

    features: Features
    label: Scalar
    id: Scalar = Field(default=None, description="An event is learned once per id.")
    weight: Annotated[Any, WithJsonSchema({"type": "number", "minimum": 0})] = 1
    unlearn: bool = Field(default=False, description="Takes back a row that was learned.")
    age: int | None = Field(
        default=None, description="To unlearn under a half-life: the rows learned since."
    )


class Question(Message):
    """What every entry of the requests stream says: where to reply, and when."""

    reply: str = Field(
        description="Names the reply list.", json_schema_extra={"pattern": f"^{TOKEN.pattern}$"}
    )
    after: str | None = Field(default=None, description="A log position to learn before answering.")
    timeout: float = Field(default=60.0, description="Seconds after which the request is dropped.")


class Request(Question):
    """A row to classify, for the requests stream."""

    features: Features
    id: Scalar = Field(
        default=None, description="Remembers the row and the answer for a later label."
    )
    explain: bool = False
    top: int | None = Field(
        default=None, description="Gives only so many classes, likeliest first."
    )


class BatchRow(Message):
    """One line of a batch of rows to classify."""

    features: Features


class LateLabel(Message):
    """The label of a remembered prediction, or an order to forget it, for the labels stream."""

    id: Scalar
    label: Scalar = None
    forget: bool = False


M = TypeVar("M", bound=Message)


def reader(message: type[M]) -> Callable[[bytes], M]:
    """Decode with a msgspec copy of the model's fields, which is several times faster.

    What that refuses goes to pydantic, which words the reason, and accepts Python's NaN. So does
    what may be deep: msgspec's limit on that depends on the stack, and workers must agree.
    """
    fields: list[Any] = [
        (name, field.annotation, msgspec.NODEFAULT if field.is_required() else field.default)
        for name, field in message.model_fields.items()
    ]
    struct = msgspec.defstruct(
        message.__name__, fields, kw_only=True, forbid_unknown_fields=True, gc=False
    )
    decode = cast(Callable[[bytes], M], msgspec.json.Decoder(struct).decode)

    def read(data: bytes) -> M:
        is_flat = data.rfind(b"{") < _SURELY_SHALLOW and _BRACKET not in data  # Counting is slow.
        if is_flat or data.count(b"{") + data.count(b"[") <= _SURELY_SHALLOW:
            try:
                return decode(data)
            except ValueError:
                pass
        try:
            return message.model_validate_json(data)
        except ValidationError as error:
            why = reason(error)
            if "recursion limit" in why:
                why = "it is nested over 200 deep"
            raise InvalidRow(why) from None

    return read


read_event = reader(Event)
read_question = reader(Question)
read_request = reader(Request)
read_row = reader(BatchRow)
read_late_label = reader(LateLabel)


def json_schema() -> dict[str, Any]:
    """The schema that is published as docs/messages.schema.json."""
    messages = {each.__name__: each.model_json_schema() for each in (Event, Request, LateLabel)}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": messages}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
