"""Labels that still come under a class's former name, after it was renamed, merged or retired.

Producers change later than the model does, and late labels later still. Such a label must not bring
the class back. So each former name is kept, in its usual spelling, with the label that it now
stands for, or with None if its class was retired.
"""

from collections.abc import Iterable
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.model.options import Renames
from streamnb.model.values import name_of, respelled, shown


def key_of(label: Any) -> str:
    """What a label is looked up as."""
    return respelled(name_of(label, "the label"))


def followed(former: Renames, label: Any) -> Any:
    """The label that this one stands for now. Raises `InvalidRow` if its class was retired."""
    name = key_of(label)
    if name not in former:
        return label
    if former[name] is None:
        raise InvalidRow(
            f"the class {shown(name)} was retired; to bring it back, relabel it as itself"
            " (`streamnb model relabel NAME=NAME`), and then `streamnb dead retry`"
        )
    return former[name]


def after(former: Renames, renames: Renames) -> Renames:
    """The former names after a relabelling. A name that it gives to a class is none any more."""
    changes = {key_of(old): new for old, new in renames.items()}
    earlier = {
        name: None if label is None else changes.get(key_of(label), label)
        for name, label in former.items()
    }
    new_labels = (label for label in renames.values() if label is not None)
    return without(earlier | changes, new_labels)


def without(former: Renames, labels: Iterable[Any]) -> Renames:
    """The former names, but for those that a class has now."""
    taken = set(map(key_of, labels))
    return {name: label for name, label in former.items() if name not in taken}
