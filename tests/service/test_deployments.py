import asyncio
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from streamnb import AsyncClient, InvalidConfig, NoWorker, RedisRefused, RedisUnavailable
from streamnb.service.embedded import free_port
from streamnb.service.host import Host
from streamnb.wire.catalog import model_names
from streamnb.wire.keys import Keys
from tests.rows import (
    FIXTURES,
    assert_same_bits,
    assert_same_statistics,
    learned,
    mixed_rows,
    split,
)
from tests.servers import Cluster, eventually

ROWS = mixed_rows(60)
SECRET = "s3cr3t-w0rd"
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
    worker = start_process(server.url).serving()
    client = connect(server.url)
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


def certificate_for(names, directory):
    """Its path, and a server's settings for using it."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    key = directory / "key.pem"
    certificate = directory / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    request += f" -addext subjectAltName={names}"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    settings = f"tls-cert-file {certificate}", f"tls-key-file {key}", "tls-auth-clients no"
    return certificate, settings


def test_tls(start_server, check_main_job, connect, tmp_path):
    certificate, settings = certificate_for("IP:127.0.0.1", tmp_path)
    port = free_port()
    start_server(f"tls-port {port}", *settings)
    client = check_main_job(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
    assert len(client.predict_many(split(ROWS * 100)[0])) == 6000
    with pytest.raises(RedisRefused, match="CERTIFICATE_VERIFY_FAILED"):
        connect(f"rediss://127.0.0.1:{port}").status()


@pytest.mark.parametrize("second", ["DNS:localhost", "IP:127.0.0.1", "DNS:other.test"])
def test_a_tls_cluster_that_announces_ips(
    start_server, check_main_job, connect, cli, tmp_path_factory, second
):
    trusted = tmp_path_factory.mktemp("tls") / "trusted.pem"
    made = [certificate_for(n, tmp_path_factory.mktemp("tls")) for n in ("DNS:localhost", second)]
    trusted.write_text("".join(certificate.read_text() for certificate, _ in made))
    ports = free_port(), free_port()
    nodes = [
        start_server(
            *Cluster.settings(),
            *settings,
            f"tls-port {port}",
            f"tls-ca-cert-file {trusted}",
            "tls-cluster yes",
            "cluster-announce-ip 127.0.0.1",
        )
        for port, (_, settings) in zip(ports, made, strict=True)
    ]
    Cluster(nodes[::-1])
    assert Keys("default").slot < 8192  # So it is on the node that the URL does not name.
    url = f"rediss://localhost:{ports[0]}?ssl_ca_certs={trusted}"
    if second == "DNS:other.test":
        with pytest.raises(RedisRefused, match=rf"127.0.0.1:{ports[1]}.*CERTIFICATE_VERIFY_FAILED"):
            connect(url).status()
        assert "CERTIFICATE_VERIFY_FAILED" in cli("model", "list", "--redis", url, code=1).err
    else:
        check_main_job(url.replace("rediss", "valkeys"))
        assert model_names(url) == ["default"]


class Tokens:
    """As IAM's and Entra's, each of which is good for a while."""

    token = "first"
    failures = 0

    def get_credentials(self):
        if Tokens.failures:
            Tokens.failures -= 1
            raise TimeoutError("the identity service is slow")
        return "app", Tokens.token


def test_tokens_that_expire_come_from_a_credential_provider(
    server, start_worker, connect, cli, monkeypatch
):
    async def predict():
        async with AsyncClient(url, credential_provider=Tokens()) as client:
            return await client.predict({})

    say = server.redis.execute_command
    say("ACL SETUSER app on >first ~* +@all")
    url = server.url.replace("redis://", "valkey://app@")
    start_worker(url, credential_provider=Tokens())
    client = connect(url, credential_provider=Tokens())
    client.wait(client.learn({}, "a"))
    say("ACL SETUSER app resetpass >second")
    monkeypatch.setattr(Tokens, "token", "second")
    monkeypatch.setattr(Tokens, "failures", 3)
    say("CLIENT KILL USER app")
    client.wait(client.learn({}, "a"))
    assert asyncio.run(predict()).label == "a"
    users = [each["user"] for each in server.redis.client_list()]
    assert users.count("default") == 1
    monkeypatch.setenv("STREAMNB_CREDENTIAL_PROVIDER", f"{__name__}:Tokens")
    say("ACL SETUSER default off")
    for command in (["status"], ["health"], ["model", "list"]):
        cli(*command, "--redis", url)
    unknown = "--credential-provider", "no.such:thing"
    assert "module:name" in cli("status", "--redis", url, *unknown, code=1).err


def test_the_application_user_may_pick_a_database_and_is_told_that_no_worker_runs(server, connect):
    rules = DOCUMENTED_ACL["application"].replace("PASSWORD", SECRET)
    server.redis.execute_command("ACL SETUSER application", *rules.split())
    client = connect(f"redis://application:{SECRET}@127.0.0.1:{server.port}/3", timeout=0.1)
    with pytest.raises(NoWorker):
        client.predict({})
    with pytest.raises(NoWorker):
        client.wait(client.learn({}, "a"))


def test_too_many_clients_is_called_that(start_server, connect):
    server = start_server("maxclients 1")
    with pytest.raises(RedisUnavailable, match="raise maxclients"):
        connect(server.url, timeout=0.1).predict({})


def test_a_redis_that_is_too_old_is_refused_at_the_start(server, start_worker, monkeypatch):
    monkeypatch.setattr(Host, "_info", lambda *_: {"redis_version": "6.2.14"})
    with pytest.raises(RedisRefused, match=r"6\.2\.14; streamnb needs 7\.0"):
        start_worker(server.url)


def test_a_redis_that_the_first_release_wrote_is_taken_over_whole(server, start_worker, connect):
    server.kill()
    shutil.copy(FIXTURES / "format-1.rdb", server.directory / "dump.rdb")
    server.start()
    start_worker(server.url)
    client = connect(server.url)
    eventually(lambda: client.status()["labelled"] == 2)
    client.label("t40", ROWS[40][1])
    client.predict(ROWS[42][0], id="t42")
    client.learn(*ROWS[0], id=0)
    assert_same_statistics(client.snapshot(), learned(ROWS))
    status = client.status()
    assert [status[name] for name in ("duplicates", "corrected", "dead_letters", "lost")] == [
        1,
        1,
        1,
        0,
    ]
    assert status["prediction_bytes"] > 1000
    assert client.snapshot(client.snapshots()[-1]["id"]).class_counts == {"gone": 1}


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
