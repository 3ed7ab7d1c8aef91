"""Real processes on loopback that a test can kill, pause and restart."""

import contextlib
import select
import signal
import socket
import subprocess
import sys
import threading
import time

import redis

from streamnb.service.embedded import free_port


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result


class Process:
    def __init__(self, directory, command):
        self.directory, self.command = directory, [str(each) for each in command]

    def start(self):
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Server(Process):
    def __init__(self, directory, *config, sentinel=False, password=None):
        self.port = free_port()
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        lines = [f"port {self.port}", "bind 127.0.0.1", f"dir {directory}", *config]
        lines += ["requirepass " + password] if password else []
        lines += [] if sentinel else ['save ""', "repl-diskless-sync-delay 0"]
        (directory / "redis.conf").write_text("\n".join(lines) + "\n")
        super().__init__(
            directory, ["redis-server", directory / "redis.conf", *["--sentinel"] * sentinel]
        )
        self.redis = redis.Redis.from_url(self.url, protocol=2)

    def start(self):
        super().start()
        self.redis.close()
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(redis.ConnectionError):
            return self.redis.ping()


class WorkerProcess(Process):
    def __init__(self, directory, url, *options, module="workers.nb_worker"):
        options = "--redis", url, "--checkpoint-seconds", 0.2, *options
        super().__init__(directory, [sys.executable, "-m", module, *options])

    def serving(self):
        eventually(lambda: self.process.poll() is not None or "serving on" in self.log)
        assert self.process.poll() is None, self.log
        return self


class ArchiverProcess(Process):
    def __init__(self, directory, url, *options):
        self.archive = directory / "archive"
        options = "archive", self.archive, "--redis", url, *options
        super().__init__(directory, [sys.executable, "-m", "streamnb", *options])

    def following(self):
        eventually(lambda: self.process.poll() is not None or "archiving to" in self.log)
        assert self.process.poll() is None, self.log
        return self


class ReplyDropper:
    """A proxy that, when told to, passes a command on and then cuts the line before its reply.

    New connections go to `port`, which may be changed, as a name in DNS may.
    """

    def __init__(self, port):
        self.port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self.drop_after, self.dropped, self.is_down = None, 0, False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(
                    target=self._relay, args=self._listener.accept()[:1], daemon=True
                ).start()

    def _relay(self, near):
        with (
            contextlib.suppress(OSError),
            near,
            socket.create_connection(("127.0.0.1", self.port)) as far,
        ):
            doomed = False
            while not self.is_down:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(2**20)) or (source is far and doomed):
                    self.dropped += doomed
                    return
                if source is near and self.drop_after and self.drop_after in data:
                    doomed, self.drop_after = True, None
                (far if source is near else near).sendall(data)

    def close(self):
        self._listener.close()


class Cluster:
    """Of servers that were started with its `settings`."""

    def __init__(self, primaries, replicas=()):
        self.nodes, share = [*primaries, *replicas], 16384 / len(primaries)
        self.url = primaries[0].url
        # While epochs collide, Redis can drop a moved slot.
        for epoch, node in enumerate(self.nodes, 1):
            self.say(node, "SET-CONFIG-EPOCH", epoch)
        for i, node in enumerate(primaries):
            self.say(node, "ADDSLOTSRANGE", round(i * share), round((i + 1) * share) - 1)
        for node in self.nodes[1:]:
            bus = node.redis.config_get("cluster-port")["cluster-port"]
            self.say(primaries[0], "MEET", "127.0.0.1", node.port, bus)
        eventually(self._is_whole)
        for replica, primary in zip(replicas, primaries, strict=False):
            self.say(replica, "REPLICATE", self.say(primary, "MYID"))
            eventually(lambda r=replica: r.redis.info().get("master_link_status") == "up")
            eventually(lambda: all(b"slave" in self.say(node, "NODES") for node in self.nodes))

    @staticmethod
    def settings():
        return "cluster-enabled yes", f"cluster-port {free_port()}"

    @staticmethod
    def say(node, *words):
        return node.redis.execute_command("CLUSTER", *words)

    def _is_whole(self):
        wanted = b"cluster_state:ok", b"cluster_known_nodes:%d" % len(self.nodes)
        return all(
            all(each in self.say(node, "INFO") for each in wanted)
            and b"handshake" not in self.say(node, "NODES")
            for node in self.nodes
        )

    def holder(self, slot):
        return next(node for node in self.nodes if self.say(node, "COUNTKEYSINSLOT", slot))

    def move(self, slot, between_keys=lambda: None):
        """Migrate a slot one key at a time."""
        eventually(self._is_whole)
        source = self.holder(slot)
        target = next(node for node in self.nodes if node is not source)
        source_id, target_id = self.say(source, "MYID"), self.say(target, "MYID")
        self.say(target, "SETSLOT", slot, "IMPORTING", source_id)
        self.say(source, "SETSLOT", slot, "MIGRATING", target_id)
        while keys := self.say(source, "GETKEYSINSLOT", slot, 1):
            source.redis.migrate("127.0.0.1", target.port, keys, 0, 5000)
            between_keys()
        for node in (target, *self.nodes):
            self.say(node, "SETSLOT", slot, "NODE", target_id)
