"""Timing, checking that two sides agree, and printing Markdown rows."""

import gc
import time

import numpy as np


def timer(work, prepare=lambda: None):
    """A function that times one run, on what `prepare` gives."""

    def run():
        subject = prepare()
        gc.collect()
        start = time.perf_counter()
        work() if subject is None else work(subject)
        return time.perf_counter() - start

    return run


def in_turns(*timers, budget=4):
    """Each one's median of 3 to 15 runs. They take turns, as a machine's speed drifts."""
    turns, end = [], time.perf_counter() + budget
    while len(turns) < 3 or (len(turns) < 15 and time.perf_counter() < end):
        turns.append([each() for each in timers])
    return np.median(turns, axis=0)


def seconds(work, prepare=lambda: None):
    return in_turns(timer(work, prepare))[0]


def rates(rows, *works):
    """The rows a second of functions that each go through as many."""
    return rows / in_turns(*map(timer, works))


def rate(per_second):
    for size, unit in ((1e6, "M"), (1e3, "k")):
        if per_second >= size:
            return f"{per_second / size:.3g}{unit}/s"
    return f"{per_second:.3g}/s"


def duration(time_taken):
    for size, unit in ((1, "s"), (1e-3, "ms")):
        if time_taken >= size:
            return f"{time_taken / size:.3g} {unit}"
    return f"{time_taken * 1e6:.3g} µs"


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title, *columns):
    print(f"\n### {title}\n")
    line(*columns)
    line(*["---"] * len(columns))


def ratio_heading(title):
    heading(title, "Path", "Peer", "Peer's", "streamnb", "Ratio")


def ratio(path, peer, theirs, ours, show=rate):
    times = ours / theirs if show is rate else theirs / ours
    line(path, peer, show(theirs), show(ours), f"{times:.1f}x")


def assert_close(ours, theirs, tolerance=1e-9):
    """Two dicts of probabilities, or two arrays."""
    if isinstance(ours, dict):
        ours, theirs = [ours[label] for label in theirs], list(theirs.values())
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
