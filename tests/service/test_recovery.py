"""Faults, on real servers and real worker processes."""

import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
import redis

from streamnb import NaiveBayes, NoWorker, RedisRefused
from streamnb.wire.keys import Keys
from tests.rows import assert_same_bits, learned, mixed_rows, public, split
from tests.servers import eventually

KEYS = Keys("default")
ROWS = mixed_rows(100)
RARELY = "--checkpoint-seconds", 3000


def send(client, rows):
    return [client.learn(*row) for row in rows]


def pause_with_no_read_waiting(worker, server, user="default"):
    """Or Redis would put the next entries in the paused worker's socket, out of a trim's reach."""
    worker.pause()
    os.waitpid(worker.process.pid, os.WUNTRACED)  # Until the signal has stopped it.

    def has_blocked_read():
        clients = server.redis.client_list()
        return any(each["user"] == user and "b" in each["flags"] for each in clients)

    server.redis.ping()  # So that Redis has taken in whatever the worker sent last.
    eventually(lambda: not has_blocked_read())


def test_adult_fed_by_the_cli_survives_a_killed_worker(server, start_process, connect):
    path = public("adult.csv.gz")
    worker = start_process(server.url, "--checkpoint-seconds", 0.01).serving()
    client = connect(server.url)
    command = [sys.executable, "-m", "streamnb", "feed", "-", "--label", "income"]
    data = path.read_bytes()
    with subprocess.Popen([*command, "--redis", server.url], stdin=subprocess.PIPE) as feed:
        feed.stdin.write(data[: len(data) // 2])
        feed.stdin.flush()
        part = eventually(lambda: client.status()["learned"])
        worker.restart()
        feed.stdin.write(data[len(data) // 2 :])
    X = pd.read_csv(path)
    local = NaiveBayes()
    local.learn_many(X.drop(columns="income"), X["income"])
    assert (feed.returncode, client.status()["learned"]) == (0, 48_842)
    assert 0 < part < 48_842
    assert_same_bits(client.snapshot(), local)


def test_a_killed_worker_replays_from_its_checkpoint(server, start_process, connect):
    worker = start_process(server.url, *RARELY).serving()
    client = connect(server.url)
    send(client, ROWS[:30])
    client.snapshot()
    client.wait(send(client, ROWS[30:])[-1])
    worker.restart()
    assert_same_bits(client.snapshot(), learned(ROWS))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_worker_with_a_last_checkpoint(server, start_process, connect, number):
    worker = start_process(server.url, *RARELY).serving()
    client = connect(server.url)
    client.wait(send(client, ROWS)[-1])
    worker.process.send_signal(number)
    assert worker.process.wait(10) == 0
    assert (client.status()["workers"], client.snapshot().learned) == ([], 100)


def test_worker_and_client_ride_out_a_redis_restart(start_server, start_worker, connect):
    server = start_server("appendonly yes", "appendfsync always")
    start_worker(server.url)
    client = connect(server.url)
    send(client, ROWS[:50])
    server.restart()
    send(client, ROWS[50:])
    assert_same_bits(client.snapshot(), learned(ROWS))


@pytest.mark.parametrize(
    ("remove", "kept"),
    [
        (lambda r, ids: r.xtrim(KEYS.events, maxlen=20, approximate=False), ROWS[:30] + ROWS[80:]),
        (lambda r, ids: r.xtrim(KEYS.events, maxlen=0, approximate=False), ROWS[:30]),
        (lambda r, ids: r.xdel(KEYS.events, *ids[10:13]), ROWS[:40] + ROWS[43:]),
    ],
    ids=["trimmed", "emptied", "deleted"],
)
def test_entries_removed_unread_are_counted_exactly(server, start_process, connect, remove, kept):
    worker = start_process(server.url).serving()
    client = connect(server.url)
    send(client, ROWS[:30])
    client.snapshot()
    pause_with_no_read_waiting(worker, server)
    remove(server.redis, send(client, ROWS[30:]))
    worker.resume()
    eventually(lambda: client.status()["lost"] == 100 - len(kept))
    send(client, ROWS[:1])
    assert_same_bits(client.snapshot(), learned(kept + ROWS[:1]))
    assert f"{100 - len(kept)} entries after" in worker.log
    worker.restart()
    client.predict({})
    assert client.status()["lost"] == 100 - len(kept)


def test_trimming_what_another_replica_has_read_loses_nothing(server, start_process, connect):
    server.redis.execute_command("ACL SETUSER slow on >secret ~* +@all")
    slow_url = server.url.replace("//", "//slow:secret@")
    fast = start_process(server.url, "--checkpoint-seconds", 2).serving()
    slow = start_process(slow_url, "--checkpoint-seconds", 2).serving()
    client = connect(server.url)
    pause_with_no_read_waiting(slow, server, user="slow")
    client.wait(send(client, ROWS)[-1])
    server.redis.xtrim(KEYS.events, maxlen=0, approximate=False)
    slow.resume()
    eventually(lambda: "loaded 100 learned" in slow.log)
    fast.kill()
    assert_same_bits(client.snapshot(), learned(ROWS))
    assert "lost" not in fast.log + slow.log


def test_a_log_that_was_deleted_and_made_anew_is_followed(server, start_worker, connect):
    start_worker(server.url)
    client = connect(server.url)
    client.wait(send(client, ROWS[:10])[-1])
    server.redis.delete(KEYS.events)
    send(client, ROWS[10:])
    assert_same_bits(client.snapshot(), learned(ROWS))


def test_a_running_worker_writes_its_model_back_to_an_empty_redis(server, start_process, connect):
    workers = [start_process(server.url).serving() for _ in range(2)]
    client = connect(server.url)
    send(client, ROWS[:50])
    eventually(
        lambda: (
            [each["backlog"] for each in client.status()["workers"]] == [0, 0]
            and len({each["position"] for each in client.status()["workers"]} - {"0-0"}) == 1
        )
    )
    server.restart()
    send(client, ROWS[50:])
    assert_same_bits(client.snapshot(), learned(ROWS))
    assert any("written back" in worker.log for worker in workers)


def test_a_newcomers_blank_model_gives_way_to_the_one_written_back(server, start_process, connect):
    veteran = start_process(server.url).serving()
    client = connect(server.url)
    client.wait(send(client, ROWS[:50])[-1])
    veteran.pause()
    server.restart()
    newcomer = start_process(server.url, *RARELY).serving()
    client.wait(send(client, ROWS[50:])[-1])
    veteran.resume()
    eventually(lambda: "loaded" in newcomer.log)
    veteran.kill()
    assert_same_bits(client.snapshot(), learned(ROWS))


def test_a_model_that_cannot_be_written_back_goes_to_the_history(server, start_process, connect):
    veteran = start_process(server.url).serving()
    client = connect(server.url)
    client.wait(send(client, ROWS[:50])[-1])
    veteran.pause()
    server.restart()
    start_process(server.url).serving()
    send(client, ROWS[50:])
    eventually(lambda: server.redis.xlen(KEYS.events) == 1)
    veteran.resume()
    (displaced,) = eventually(client.snapshots)
    assert_same_bits(client.snapshot(displaced["id"]), learned(ROWS[:50]))


def test_a_worker_that_slept_through_a_delete_does_not_write_back(server, start_process, connect):
    worker = start_process(server.url).serving()
    client = connect(server.url)
    client.wait(send(client, ROWS)[-1])
    worker.pause()
    client.delete()
    position = client.learn({}, "fresh")
    worker.resume()
    assert client.predict({}, after=position).proba == {"fresh": 1}


def test_a_slow_replica_cannot_overwrite_a_restore(server, start_process, connect):
    fast, slow = (start_process(server.url).serving() for _ in range(2))
    client = connect(server.url)
    other = learned(ROWS[:7])
    client.wait(send(client, ROWS)[-1])
    slow.pause()
    client.restore(other)
    client.snapshot()
    fast.kill()
    slow.process.terminate()
    slow.resume()
    slow.process.wait(10)
    assert_same_bits(NaiveBayes.from_bytes(server.redis.get(KEYS.key("snapshot"))), other)


def test_a_full_redis_recovers_by_itself(start_server, start_process, connect):
    server = start_server("maxmemory 4mb")
    sent = 0
    with pytest.raises(redis.OutOfMemoryError):
        while True:
            server.redis.xadd(
                KEYS.events, {"json": '{"features":{"t":"%s"},"label":"a"}' % ("word " * 400)}
            )
            sent += 1
    start_process(server.url).serving()
    client = connect(server.url)
    assert client.predict({}, after=client.learn({}, "a")).label == "a"
    assert client.status()["learned"] == sent + 1


def test_an_endless_stream_does_not_fill_a_small_redis(start_server, start_worker, connect):
    server = start_server("maxmemory 24mb")
    start_worker(server.url, checkpoint_seconds=5)
    X, y = split(mixed_rows(1000))
    client = connect(server.url)
    frame = pd.DataFrame(X * 50)
    for _ in range(20):
        position = client.learn_many(frame, y * 50)
    client.wait(position)
    assert client.status()["learned"] == 1_000_000
    assert "errorstat_OOM" not in server.redis.info("errorstats")


def test_the_first_checkpoint_states_the_room_of_a_small_redis(start_server, start_worker):
    server = start_server("maxmemory 32mb")
    start_worker(server.url, checkpoint_seconds=60)
    eventually(lambda: server.redis.hget(KEYS.meta, "room"))
    assert int(server.redis.hget(KEYS.meta, "room")) == 6 * 2**20


@pytest.mark.parametrize(("maxmemory", "rows"), [("0", r"[45]\d,"), ("24mb", r"\d,")])
def test_without_a_worker_a_producer_stops_before_it_fills_redis(
    start_server, connect, maxmemory, rows
):
    server = start_server(f"maxmemory {maxmemory}")
    frame = pd.DataFrame({"t": [f"{row} " + "word " * 200 for row in range(100_000)]})
    with pytest.raises(NoWorker, match=rf"log is full.*first {rows}\d+ rows were sent"):
        connect(server.url, timeout=0.1).learn_many(frame, ["a"] * len(frame))


def test_an_eviction_policy_that_can_drop_the_model_is_refused(start_server, start_worker):
    with pytest.raises(RedisRefused, match="maxmemory-policy allkeys-lru"):
        start_worker(start_server("maxmemory-policy allkeys-lru").url)


def test_a_damaged_checkpoint_falls_back_and_never_starts_empty_in_silence(
    server, start_process, connect
):
    worker = start_process(server.url, *RARELY).serving()
    client = connect(server.url)
    for rows in (ROWS[:30], ROWS[30:60], ROWS[60:]):
        send(client, rows)
        client.snapshot()
    worker.kill()
    server.redis.setrange(KEYS.key("snapshot"), 500, "rot")
    worker.start()
    eventually(lambda: "falling back to the previous checkpoint" in worker.log)
    assert_same_bits(client.snapshot(), learned(ROWS))
    worker.kill()
    for name in ("snapshot", "previous"):
        server.redis.setrange(KEYS.key(name), 600, "rot")
    worker.start()
    assert worker.process.wait(20) == 1
    assert "no good checkpoint" in worker.log
    start_process(server.url, "--accept-loss").serving()
    status = client.status()
    assert status["learned"] + status["lost"] == 100
    assert status["lost"] > 0


def test_a_running_worker_replaces_a_checkpoint_that_a_client_finds_damaged(
    server, start_worker, connect
):
    start_worker(server.url, checkpoint_seconds=3000)
    client = connect(server.url)
    send(client, ROWS)
    client.snapshot()
    server.redis.setrange(KEYS.key("snapshot"), 500, "rot")
    assert_same_bits(client.snapshot(), learned(ROWS))


def test_after_a_failover_that_lost_the_tail_the_worker_agrees_with_the_new_primary(
    start_server, start_process, connect
):
    primary = start_server()
    replica = start_server(f"replicaof 127.0.0.1 {primary.port}")
    eventually(lambda: replica.redis.info("replication")["master_link_status"] == "up")
    url = f"redis://127.0.0.1:{primary.port},127.0.0.1:{replica.port}"
    worker = start_process(url, *RARELY).serving()
    client = connect(url)
    send(client, ROWS[:40])
    client.snapshot()
    send(client, ROWS[40:50])
    eventually(lambda: replica.redis.xlen(KEYS.events) == 50)
    replica.redis.execute_command("REPLICAOF", "NO", "ONE")
    client.wait(send(client, ROWS[50:70])[-1])
    primary.kill()
    client.wait(send(client, ROWS[70:])[-1])
    assert_same_bits(client.snapshot(), learned(ROWS[:50] + ROWS[70:]))
    assert client.status()["lost"] == 20
    assert "lost 20 entries" in worker.log


def test_an_entry_that_took_a_lost_ones_id_is_not_mistaken_for_it(
    start_server, start_process, connect
):
    primary = start_server()
    other = start_server()
    url = f"redis://127.0.0.1:{primary.port},127.0.0.1:{other.port}"
    start_process(url, *RARELY).serving()
    for key in primary.redis.scan_iter():
        other.redis.restore(key, 0, primary.redis.dump(key))
    for server, label in ((primary, "lost"), (other, "kept")):
        server.redis.xadd(KEYS.events, {"json": f'{{"features":{{}},"label":"{label}"}}'}, id="5-0")
    client = connect(url)
    client.wait("5-0")
    primary.kill()
    assert client.predict({}, after="5-0").proba == {"kept": 1}


def test_predictions_flow_during_a_backlog(server, start_process, connect):
    worker = start_process(server.url).serving()
    client = connect(server.url)
    worker.pause()
    X, y = split(ROWS * 2000)
    end = client.learn_many(X, y)
    worker.resume()
    assert client.predict({}).position != end
    assert client.predict({}, after=end).position == end
