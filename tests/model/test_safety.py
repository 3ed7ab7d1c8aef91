"""Threads, interrupts and failures cannot corrupt a model."""

import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamnb.model
from streamnb import InvalidRow, NaiveBayes
from streamnb.model import statistics
from streamnb.sklearn import NaiveBayesClassifier
from tests.rows import assert_same_statistics, learned, mixed_rows, split

MODEL_CODE = str(Path(streamnb.model.__file__).parent)


@pytest.fixture
def hasty_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as threads:
        yield threads
    sys.setswitchinterval(interval)


def growing_rows(count, name="", words=30):
    """They keep bringing classes, features, values and longer texts."""
    return [
        (
            {f"n{name}{i * 5 // count}": float(i), f"c{i * 3 // count}": f"{name}{i}"}
            | {"note": " ".join(f"{name}w{i}x{k}" for k in range(4 + words * i // count))},
            f"{name}{i % (1 + i * 4 // count)}",
        )
        for i in range(count)
    ]


@pytest.mark.parametrize("weighted", [False, True])
def test_threads_that_share_a_model_lose_no_row(hasty_threads, weighted):
    model, parts = NaiveBayes(weighted=weighted), [growing_rows(1500, name) for name in "abcd"]

    def work(rows):
        for start in range(0, len(rows), 100):
            for x, y in rows[start : start + 60]:
                model.learn_one(x, y)
            assert y in model.predict_proba_one(x)
            with pytest.raises(InvalidRow):
                model.learn_many([{"refused": 1.0}, {"refused": 1e200}], ["refused", y])
            model.merge(learned(rows[start + 60 : start + 70]))
            X, labels = split(rows[start + 70 : start + 100])
            model.learn_many(pd.DataFrame(X), labels)
            NaiveBayes.from_bytes(model.to_bytes())

    list(hasty_threads.map(work, parts))
    assert_same_statistics(model, learned(itertools.chain(*parts)))


def test_threads_get_their_own_answers(hasty_threads):
    model = learned(rows := mixed_rows(4))

    def answers(x):
        return model.predict_one(x), model.predict_proba_one(x), model.explain_one(x)

    def work(x, expected):
        return all(answers(x) == expected for _ in range(1000))

    X = split(rows)[0]
    assert all(hasty_threads.map(work, X, list(map(answers, X))))


@contextlib.contextmanager
def traced(on_line):
    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(MODEL_CODE):
            return None
        if event == "line":
            on_line()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def lines_run(work):
    lines = itertools.count()
    with traced(lines.__next__):
        work()
    return next(lines)


def one_by_one(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    model.predict_one(x)


WAYS = [
    one_by_one,
    lambda model, rows: model.learn_many(*split(rows)),
    lambda model, rows: model.learn_many(pd.DataFrame(split(rows)[0]), split(rows)[1]),
]


@pytest.mark.parametrize("options", [{}, {"weighted": True, "costs": {"1": {"0": 5}}}])
@pytest.mark.parametrize("learn", WAYS)
def test_an_exception_at_any_line_leaves_a_prefix_of_the_rows(learn, options):
    with ThreadPoolExecutor(1) as thread:  # Raising from a tracer can spoil a thread's exc_info.
        thread.submit(interrupt_everywhere, learn, options).result()


def interrupt_everywhere(learn, options):
    rows, lengths = growing_rows(16, words=60), set()
    prefixes = [learned(rows[:count], **options).to_bytes() for count in range(len(rows) + 1)]
    total = lines_run(lambda: learn(NaiveBayes(**options), rows))
    for fatal in range(0, total, total // 250):
        model, lines = NaiveBayes(**options), itertools.count()

        def interrupt(lines=lines, fatal=fatal):
            if next(lines) == fatal:
                raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt), traced(interrupt):
            learn(model, rows)
        lengths.add(done := model.learned)
        assert NaiveBayes.from_bytes(model.to_bytes()).to_bytes() == prefixes[done]
        if done < len(rows):
            learn(model, rows[done:])
        assert model.to_bytes() == prefixes[-1]
    assert len(lengths) > 2


@pytest.mark.parametrize("learn", WAYS)
def test_a_signal_handler_may_save_at_any_line(learn):
    rows = growing_rows(16, words=60)
    prefixes = [learned(rows[:count]).to_bytes() for count in range(len(rows) + 1)]
    total = lines_run(lambda: learn(NaiveBayes(), rows))
    for chosen in range(0, total, total // 250):
        model, lines = NaiveBayes(), itertools.count()

        def save(model=model, lines=lines, chosen=chosen):
            assert next(lines) != chosen or model.to_bytes() in prefixes

        with traced(save):
            learn(model, rows)
        assert model.to_bytes() == prefixes[-1]


def test_a_passing_lack_of_memory_doubles_no_queued_row(monkeypatch):
    rows = [({"id": f"v{i}"}, "a") for i in range(600)]
    model = learned(rows)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(statistics, "State", lambda *_: np.zeros(2**58))
        model.predict_one({})
    assert model.describe().counts("id") == {x["id"]: {"a": 1} for x, _ in rows}


@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_a_batch_cannot_pass_the_size_limit(container):
    rows = [({"id": f"v{i}"}, "a") for i in range(5000)] + [({"id": "v0"}, i) for i in range(200)]
    model = learned(rows[:1], limits={"model_bytes": 100_000})
    before, (X, y) = model.to_bytes(), split(rows)
    with pytest.raises(InvalidRow, match=r"limits\.model_bytes"):
        model.learn_many(container(X), list(map(str, y)))
    assert model.to_bytes() == before


def test_log_probabilities_leave_out_a_class_that_has_faded():
    X, y = np.random.default_rng(0).normal(size=(500, 2)), ["old"] * 2 + ["a", "b"] * 249
    model = NaiveBayesClassifier(half_life=5).fit(X, y)
    assert "old" not in model.model_.class_counts
    assert np.exp(model.predict_log_proba(X)) == pytest.approx(model.predict_proba(X))


def test_a_new_class_does_not_rebuild_the_costs():
    rows, costs = [({}, i) for i in range(300)], {299: {0: 500, 299: 3}, 0: {299: 900}}
    assert lines_run(lambda: learned(rows, costs=costs)) < 1.5 * lines_run(lambda: learned(rows))
    matrix = learned(rows, costs=costs)._engine.statistics.state.classes.costs[:300, :300]
    expected = 1 - np.eye(300)
    expected[[0, 299, 299], [299, 299, 0]] = 500, 3, 900
    assert (matrix == expected).all()
