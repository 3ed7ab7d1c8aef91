"""Rows that were forgotten, and that a restore of an older snapshot has brought back.

Their features were deleted, so they cannot be taken out again. What can be done is to say so.
"""

from typing import NamedTuple

from streamnb.fold.accounts import Account
from streamnb.wire.keys import Position

MOST_KEPT = 10_000

BROUGHT_BACK = (
    "a restore has brought this row back since it was forgotten, and its features are deleted;"
    " give the row to `unlearn` with the same id, or restore a later snapshot"
)


class Forgotten(NamedTuple):
    """One forgetting, without the row or its id."""

    key: int
    """The fingerprint of the prediction's id."""
    at: Position
    labelled_at: list[Position]


def brought_back(forgotten: list[Forgotten], accounts: list[Account]) -> list[int]:
    """The keys of the rows that a model with these accounts had learned, and had not forgotten."""
    return [row.key for row in forgotten if any(_is_held(row, each) for each in accounts)]


def _is_held(row: Forgotten, account: Account) -> bool:
    was_taken_out = row.at in account.counted or row.at in account.superseded
    return not was_taken_out and any(at in account.counted for at in row.labelled_at)
