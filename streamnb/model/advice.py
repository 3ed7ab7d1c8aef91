"""What to tell a user about a feature's kinds, with the line for `model.toml` that settles it."""

import json
import re
from collections.abc import Collection

from streamnb.model.values import shown


def quoted(text: object) -> str:
    """A TOML string. JSON's escapes are TOML's, but for surrogate pairs."""
    escaped = json.dumps(str(text), ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)


def declaration(name: str, kind: str) -> str:
    """A line of the table `[features]`."""
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)
    return f'{key} = "{kind}"'


def mixed_remark(name: str, kinds: Collection[str]) -> str:
    """A sentence, without its full stop, on a feature that has values of these kinds."""
    takes_all = "text" if "text" in kinds else "categorical"
    strict = "time" if "time" in kinds else "continuous"
    return (
        f"{shown(name)} has {' and '.join(kinds)} values, each counted by its own kind;"
        f" {declaration(name, takes_all)} takes all as one, and {declaration(name, strict)}"
        " refuses the rest"
    )
