import asyncio
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from streamnb import AsyncClient, InvalidConfig, RedisRefused, RedisUnavailable
from streamnb.client.catalog import model_names
from streamnb.service.embedded import free_port
from streamnb.wire.keys import Keys
from tests.rows import assert_same_bits, learned, mixed_rows, split
from tests.servers import eventually

ROWS, SECRET = mixed_rows(60), "s3cr3t-w0rd"
DOCUMENTED_ACL = dict(
    re.findall(
        r"^ACL SETUSER (\w+) (.+)$",
        (Path(__file__).parents[2] / "docs/running.md")
        .read_text(encoding="utf-8")
        .replace("\\\n", ""),
        re.MULTILINE,
    )
)


@pytest.fixture
def check_main_job(start_worker, connect):
    def check(url, client_url=None):
        async def predict():
            async with AsyncClient(client_url or url) as client:
                return await client.predict({})

        start_worker(url)
        client = connect(client_url or url)
        client.learn_many(*split(ROWS))
        assert_same_bits(client.snapshot(), learned(ROWS))
        assert asyncio.run(predict()) == client.predict({})
        return client

    return check


def test_a_password_works_and_is_never_shown(start_server, start_process, connect, cli):
    server = start_server(password=SECRET)
    worker, client = start_process(server.url).serving(), connect(server.url)
    client.predict({})
    shown = [
        cli("status", "--redis", server.url).out,
        cli("status", "--json", "--redis", server.url).out,
    ]
    for url in (
        server.url.replace(SECRET, SECRET + "x"),
        server.url.replace(":" + SECRET, f"nobody:{SECRET}"),
        f"redis://:{SECRET}@127.0.0.1:{free_port()}",
        f"redis://:{SECRET}/x@127.0.0.1:{server.port}",
        f"redis://{SECRET}:12#3@127.0.0.1:{server.port}",
        f"redis://127.0.0.1:{free_port()}?password={SECRET}",
        f"http://:{SECRET}@127.0.0.1",
    ):
        shown.append(cli("status", "--redis", url, code=1).err)
    server.restart()
    eventually(lambda: "trying again" in worker.log)
    assert SECRET not in "".join([*shown, worker.log])
    assert "refused" in shown[2]


def test_the_documented_least_permissions_are_enough(
    start_server, check_main_job, connect, start_worker
):
    server = start_server(password=SECRET)
    for name, rules in DOCUMENTED_ACL.items():
        server.redis.execute_command(
            "ACL", "SETUSER", name, *rules.replace("PASSWORD", SECRET).split()
        )
    urls = {name: server.url.replace("//", f"//{name}") for name in DOCUMENTED_ACL}
    client = check_main_job(urls["streamnb"])
    start_worker(urls["streamnb"], snapshot_seconds=0.1)
    client.configure(
        {"late_labels": {"keep_days": 1e-6, "default": "a"}, "limits": {"dead_letters": 1}}
    )
    client.predict({}, id="t")
    server.redis.xadd(Keys("default").labels, {"json": '{"id":"t","label":"b"}'})
    client.learn_many([{"x": 1e200}] * 2, ["a"] * 2)
    eventually(lambda: client.status()["labelled"] and client.snapshots() and client.retry_dead())
    client.restore(client.snapshot())
    client.forget("t")
    application = connect(urls["application"])
    assert application.predict({}, after=application.learn({}, "a")).label
    with pytest.raises(RedisRefused):
        application.delete()
    server.redis.acl_log_reset()
    assert model_names(urls["streamnb"]) == ["default"]
    assert client.delete()
    assert server.redis.acl_log() == []


def test_a_user_who_may_not_run_info_gets_a_warning(server, check_main_job, caplog):
    server.redis.execute_command("ACL", "SETUSER", "default", "-info", "-config")
    check_main_job(server.url)
    assert "cannot check maxmemory-policy" in caplog.text


def test_a_unix_socket(start_server, check_main_job, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "r.sock"
    start_server(f"unixsocket {path}")
    check_main_job(f"unix://{path}?db=2")


def test_url_options_cannot_change_how_replies_are_read(server, check_main_job):
    check_main_job(server.url + "?protocol=3&decode_responses=True&socket_timeout=0.001")


def test_tls(start_server, check_main_job, connect, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    start_server(
        f"tls-port {port}",
        f"tls-cert-file {certificate}",
        f"tls-key-file {key}",
        "tls-auth-clients no",
    )
    client = check_main_job(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
    assert len(client.predict_many(split(ROWS * 100)[0])) == 6000
    with pytest.raises(RedisRefused, match="CERTIFICATE_VERIFY_FAILED"):
        connect(f"rediss://127.0.0.1:{port}").status()


def test_sentinel_failover(start_server, check_main_job, connect):
    primary = start_server(password=SECRET)
    replica = start_server(
        f"replicaof 127.0.0.1 {primary.port}", f"masterauth {SECRET}", password=SECRET
    )
    eventually(lambda: replica.redis.info("replication")["master_link_status"] == "up")
    settings = (
        f"monitor main 127.0.0.1 {primary.port} 1",
        "down-after-milliseconds main 500",
        f"auth-pass main {SECRET}",
        "failover-timeout main 2000",
    )
    sentinel = start_server(
        *(f"sentinel {each}" for each in settings), sentinel=True, password="other"
    )
    sentinels = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
    url = f"redis+sentinel://:{SECRET}@{sentinels}/main/0?sentinel_password=other"
    check_main_job(url)
    eventually(lambda: sentinel.redis.sentinel_slaves("main"))
    primary.redis.set("barrier", 1)
    assert primary.redis.wait(1, 5000) == 1
    primary.kill()
    client = connect(url, timeout=30)
    client.learn_many(*split(ROWS))
    assert_same_bits(client.snapshot(), learned(ROWS * 2))


def test_a_cluster_spreads_models_and_follows_one_that_moves(start_server, start_worker, connect):
    ports = [free_port() for _ in range(3)]
    nodes = [start_server("cluster-enabled yes", f"cluster-port {port}") for port in ports]
    for epoch, node in enumerate(nodes, 1):  # While epochs collide, Redis can drop a moved slot.
        node.redis.execute_command("CLUSTER", "SET-CONFIG-EPOCH", epoch)
    for node, port, slots in zip(
        nodes, ports, ((0, 5460), (5461, 10922), (10923, 16383)), strict=True
    ):
        node.redis.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        nodes[0].redis.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, port)
    eventually(
        lambda: all(
            b"cluster_state:ok" in node.redis.execute_command("CLUSTER", "INFO") for node in nodes
        )
    )
    url, names = nodes[0].url, list("abcdef")
    start_worker(url, *names)
    clients = [connect(url, name) for name in names]
    for client in clients:
        client.learn_many(*split(ROWS))
        client.predict(ROWS[0][0], id="t")
    assert all(node.redis.dbsize() for node in nodes)
    assert model_names(url) == names

    slot = nodes[0].redis.execute_command("CLUSTER", "KEYSLOT", "a")
    source = next(node for node in nodes if node.redis.keys("snb:{a}:*"))
    target = next(node for node in nodes if node is not source)
    ids = {node: node.redis.execute_command("CLUSTER", "MYID") for node in nodes}
    target.redis.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[source])
    source.redis.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[target])
    while keys := source.redis.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100):
        source.redis.migrate("127.0.0.1", target.port, keys, 0, 5000)
    for node in (target, *nodes):
        node.redis.execute_command("CLUSTER", "SETSLOT", slot, "NODE", ids[target])
    for client in clients:
        client.label("t", "a")
        assert_same_bits(client.snapshot(), learned([*ROWS, (ROWS[0][0], "a")]))


def test_without_redis_the_error_says_how_to_start_one(connect):
    with pytest.raises(RedisUnavailable, match="docker compose up"):
        connect(f"redis://127.0.0.1:{free_port()}").learn({}, "a")


@pytest.mark.parametrize(
    ("url", "model"),
    [
        ("localhost:6379", "m"),
        ("redis://h/db", "m"),
        ("redis://h?colour=red", "m"),
        ("redis://h", "a}b"),
        ("redis://h", ""),
    ],
)
def test_a_bad_url_or_model_name_is_refused_at_once(connect, url, model):
    with pytest.raises(InvalidConfig):
        connect(url, model)
