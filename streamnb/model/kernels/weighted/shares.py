"""Following a change in the classes' shares, from the latest labels, the newest weighing most.

A label that tells nothing about the present is taken to agree with the long run. That is one that
came late, one that was taken back, and one in a run too long for chance, as in a sorted file.
"""

import math

import numpy as np

from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.parts import Window
from streamnb.model.values import RECENT_ROWS
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, kernel
from streamnb.native.memory import part
from streamnb.native.simd import summed

_BY_AGE = 3 * (1 - (np.arange(RECENT_ROWS) + 0.5) / RECENT_ROWS) ** 2
_UNEVENNESS = float(np.mean(_BY_AGE**2))  # What those weights multiply the variance by.
_ROWS_PER_UPDATE = 20
_LOG_CHANCE = math.log(0.01 / RECENT_ROWS)  # Such a run is in one window of a hundred.
_NOISE = 4.0  # In variances: a change within two standard errors is not followed.
_LEAST_HISTORY = 3 * RECENT_ROWS  # With less, as from a seed file, there is no long run yet.
_LEAST_RATIO = 0.02


@inlined
def _is_too_long(run_length: float, share: float) -> bool:
    return bool(run_length > 2 and run_length * math.log(share) < _LOG_CHANCE)


@kernel
def _leave_out_runs(window: Window, label: int, share: float, rows: float, counted: float) -> float:
    """How many of a class's rows are left without its long runs. A run is judged by the class's
    share of the rest of the window if that is larger, as a class that has grown has longer runs."""
    left = rows
    run_length = 0
    in_window = 0.0
    for age in range(RECENT_ROWS + 1):
        place = (window.rows[0] - 1 - age) % RECENT_ROWS
        is_past_the_end = age == RECENT_ROWS
        if not is_past_the_end and window.labels[place] == label:
            run_length = max(run_length, window.run_lengths[place])
            in_window += _BY_AGE[age]
        elif in_window and (is_past_the_end or window.labels[place] != NOWHERE):
            elsewhere = (rows - in_window) / (counted - in_window + RECENT_ROWS / 10)
            if _is_too_long(run_length, max(share, elsewhere)):
                left -= in_window
            run_length = 0
            in_window = 0.0
    return left


@inlined
def _shift(rows: float, counted: float, share: float) -> float:
    """The excess is shrunk by its noise (James and Stein, 1961)."""
    expected = counted * share
    excess = rows - expected
    likely = max(rows, expected)
    binomial = max(likely * (1 - likely / max(counted, 1.0)), expected * (1 - share))
    variance = _UNEVENNESS * (binomial + 1)
    if excess * excess <= _NOISE * variance:
        return 0.0
    excess -= _NOISE * variance / excess
    return math.log(max(1 + excess / (RECENT_ROWS * share), _LEAST_RATIO))


@kernel
def update_shifts(state: State, s: Record) -> None:
    """Compare each class's share of the window with its share of all rows."""
    window = state.window
    populations: Array = part(state.sample.populations, 0, s.classes)
    rows = state.work.tallies[0]
    longest = state.work.tallies[1]
    shares = state.work.tallies[2]
    for c in range(s.classes):
        rows[c] = longest[c] = 0.0
    place = window.rows[0] % RECENT_ROWS
    for age in range(RECENT_ROWS):
        place = place - 1 if place else RECENT_ROWS - 1
        label = window.labels[place]
        if label != NOWHERE:
            rows[label] += _BY_AGE[age]
            longest[label] = max(longest[label], window.run_lengths[place])
    counted = left = summed(part(rows, 0, s.classes))
    # Rows and not weights: the weights of a class may be large on purpose.
    long_run = populations if s.half_life else part(state.classes.rows, 0, s.classes)
    total = summed(long_run)
    for c in range(s.classes):
        shares[c] = long_run[c] / total if long_run[c] else 0.0
        if shares[c] and _is_too_long(longest[c], shares[c]):
            kept = _leave_out_runs(window, c, shares[c], rows[c], counted)
            left -= rows[c] - kept
            rows[c] = kept
    for c in range(s.classes):
        is_followed = shares[c] and total >= _LEAST_HISTORY * s.scale
        window.shifts[c] = _shift(rows[c], left, shares[c]) if is_followed else 0.0


@inlined
def note_label(state: State, s: Record, row: LoadedRow, fingerprint: int) -> None:
    """Put a learned row's label into the window."""
    window = state.window
    place = window.rows[0] % RECENT_ROWS
    window.rows[0] += 1
    if row.is_late:
        window.labels[place] = NOWHERE
    else:
        goes_on = window.run_label[0] == row.label
        window.run_length[0] = window.run_length[0] + 1 if goes_on else 1
        window.run_label[0] = window.labels[place] = row.label
    window.run_lengths[place] = window.run_length[0]
    window.fingerprints[place] = fingerprint
    if window.rows[0] % _ROWS_PER_UPDATE == 0:
        update_shifts(state, s)


@inlined
def forget_label(state: State, s: Record, label: int, fingerprint: int) -> None:
    """Take an unlearned row's label out of the window, if it is there."""
    window = state.window
    for place in range(RECENT_ROWS):
        if window.fingerprints[place] == fingerprint and window.labels[place] == label:
            window.labels[place] = NOWHERE
            window.fingerprints[place] = 0
            update_shifts(state, s)
            return
