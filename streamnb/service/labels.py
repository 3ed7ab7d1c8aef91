"""Moving late labels from the labels stream into the log.

A script joins each label with its remembered prediction, so that the log's entry holds all that the
fold needs, and every replica sees the same.
"""

from streamnb.errors import InvalidRow
from streamnb.model.values import name_of
from streamnb.wire.encoding import Entry, encode, paired, within
from streamnb.wire.keys import Keys
from streamnb.wire.link import Command
from streamnb.wire.messages import read_late_label
from streamnb.wire.scripts import portions, script


def take_labels(keys: Keys, labels: list[Entry], limit: int) -> list[Command]:
    """The commands that move these entries. A message may have at most `limit` bytes."""
    parts = portions((entry, *_id_and_label(flat, limit)) for entry, flat in labels)
    return [script("take_labels", keys, *each) for each in parts]


def _id_and_label(flat: list[bytes], limit: int) -> tuple[str, bytes]:
    """A message's id, and its label as JSON or nothing to forget the row.

    A bad message has no id. In place of the label it has the reason, and on the next line itself.
    """
    data = paired(flat).get(b"json")
    try:
        if data is None:
            raise InvalidRow("an entry needs a field named 'json'")
        message = read_late_label(within(data, limit, "event_bytes"))
        if message.forget and message.label is not None:
            raise InvalidRow("send a label or forget, not both")
        if not message.forget:
            name_of(message.label, "the label")
        return name_of(message.id, "the id"), b"" if message.forget else encode(message.label)
    except InvalidRow as error:
        reason = str(error).replace("\n", " ").encode()
        excerpt = (data or flat[1])[:limit]
        return "", reason + b"\n" + excerpt
