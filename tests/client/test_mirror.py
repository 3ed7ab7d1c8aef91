"""A copy of the model inside the application."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from streamnb import InvalidRow, NoWorker, RedisUnavailable, RequestFailed, Stale
from streamnb.service.embedded import free_port
from streamnb.wire.keys import Keys
from tests.rows import learned, mixed_rows, split
from tests.servers import ReplyDropper, eventually
from tests.service.test_deployments import DOCUMENTED_ACL, SECRET

ROWS = mixed_rows(300, classes=["a", 2, True])
X, Y = split(ROWS)


def test_it_answers_as_a_worker_does_through_every_kind_of_change(client):
    def late():
        client.predict(X[0], id="t")
        return client.label("t", 2)

    with client.mirror() as local:
        for change in (
            lambda: client.learn_many(X, Y),
            lambda: client.configure({"weighted": True, "min_confidence": 0.9}),
            lambda: client.learn_many(pd.DataFrame(X), ["a"] * len(X)),
            late,
            lambda: client.restore(learned(ROWS[:50])),
            lambda: client.relabel({"a": "z"}),
            client.reset,
        ):
            after = change()
            for options in ({}, {"explain": True}, {"top": 2}):
                row = X[1] | {"new": 1, "colour": "pink"}
                assert local.predict(row, after=after, **options) == client.predict(
                    row, after=after, **options
                )
            assert list(local.predict_many(pd.DataFrame(X))) == list(
                client.predict_many(pd.DataFrame(X))
            )
        assert local.position == after
        client.delete()
        eventually(lambda: local._state is None)
        assert local.predict({}, after=client.learn({"x": 1}, "anew")).label == "anew"
        with pytest.raises(InvalidRow, match="'x' got 1e"):
            local.predict({"x": 1e200})
    with pytest.raises(RequestFailed, match="closed"):
        local.predict({})


def test_the_documented_user_who_may_not_write_is_enough(server, start_worker, connect):
    server.redis.execute_command(
        "ACL SETUSER mirror", *DOCUMENTED_ACL["mirror"].replace("PASSWORD", SECRET).split()
    )
    start_worker(server.url)
    with connect(server.url.replace("//", f"//mirror:{SECRET}@"), timeout=0.3).mirror() as local:
        after = connect(server.url).learn_many(X, Y)
        assert local.predict(X[0], after=after).proba == learned(ROWS).predict_proba_one(X[0])
        with pytest.raises(RequestFailed, match="not yet at"):
            local.predict({}, after="9999999999999-0")
    assert server.redis.acl_log() == []


def test_it_answers_while_redis_is_away_and_catches_up_past_a_trimmed_log(
    server, start_worker, connect
):
    start_worker(server.url)
    client = connect(server.url)
    proxy = ReplyDropper(server.port)
    client.wait(client.learn({}, "before"))
    with connect(proxy.url).mirror() as local, connect(proxy.url).mirror(max_lag=0.5) as strict:
        assert strict.predict({}).label == "before"
        proxy.is_down = True
        eventually(lambda: min(local.lag_seconds, strict.lag_seconds) > 0.5)
        assert local.predict({}).label == "before"
        with pytest.raises(Stale, match="behind the log"):
            strict.predict({})
        after = [client.learn({}, "meanwhile") for _ in range(9)][-1]
        eventually(lambda: server.redis.xlen(Keys("default").events) == 1)
        proxy.is_down = False
        assert local.predict({}, after=after).proba == pytest.approx(
            {"before": 0.1, "meanwhile": 0.9}
        )
        eventually(lambda: strict.lag_seconds < 0.3)
    proxy.close()


def test_threads_get_the_answer_of_the_position_that_it_names(server, start_worker, connect):
    start_worker(server.url)
    client = connect(server.url)
    done = threading.Event()
    positions = [client.learn({}, "first")]

    def ask():
        answers = {}
        while not done.wait(0.0001):
            answer = local.predict({}, after=positions[0])
            answers[answer.position] = answer.proba["first"]
        return answers

    with client.mirror() as local, ThreadPoolExecutor(3) as threads:
        askers = [threads.submit(ask) for _ in range(3)]
        positions += [client.learn({}, "other") for _ in range(1000)]
        done.set()
        for answers in (each.result() for each in askers):
            assert len(answers) > 3
            assert answers == pytest.approx({at: 1 / (positions.index(at) + 1) for at in answers})


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_child_follows_the_log_too(server, start_process, connect):
    start_process(server.url).serving()
    client = connect(server.url)
    with client.mirror() as local:
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(local.predict({}, after=client.learn({}, "a")).label != "a")
        )
        child.start()
        child.join()
    assert child.exitcode == 0


def test_without_redis_or_a_model_it_says_so(server, connect):
    with pytest.raises(RedisUnavailable, match="no Redis answers"):
        connect(f"redis://127.0.0.1:{free_port()}").mirror()
    with pytest.raises(NoWorker, match="no model 'default'"):
        connect(server.url, timeout=0.2).mirror()
    assert server.redis.keys() == []
