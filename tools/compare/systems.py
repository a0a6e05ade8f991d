"""Throwaway clusters of real servers on loopback, and the load that is put on them."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CHORD_BUILD_DIR", ROOT / "build"))
ETCD = BUILD / "peers/etcd/bin"
# An address of this process's own, so that nothing else on the machine is in the way.
HOST = f"127.{64 + (os.getpid() >> 16)}.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
PORTS = itertools.count(17400)
DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL", "--"]

Word = str | int | Path
SomeCluster = TypeVar("SomeCluster", bound="Cluster")


def run(*words: Word) -> str:
    done = subprocess.run([*DIES_WITH_US, *map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{words} failed: {done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def await_true(condition: Callable[[], bool], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the cluster didn't get ready")
        time.sleep(0.1)


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


@dataclass(frozen=True)
class Result:
    operations: int
    failures: int
    per_second: float
    p50_ms: float
    p99_ms: float
    longest_ms: float


class Load:
    """A run of chord-load, which begins at once."""

    def __init__(self, work: str, target: list[str], **flags: Word | bool) -> None:
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        command = [*DIES_WITH_US, str(BUILD / "bin/chord-load"), work, *target, *words]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def result(self) -> Result:
        output, _ = self.process.communicate()
        if self.process.returncode != 0:
            raise subprocess.CalledProcessError(self.process.returncode, self.process.args)
        return Result(**json.loads(output))


class Server:
    def __init__(self, port: int, command: list[Word], folder: Path) -> None:
        self.port, self.command, self.folder = port, command, folder
        self.address = f"{HOST}:{port}"
        self.start()

    def start(self) -> None:
        with (self.folder.parent / f"{self.port}.log").open("a") as log:
            self.process = subprocess.Popen([*DIES_WITH_US, *map(str, self.command)], stdout=log, stderr=log)

    def end(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def memory_bytes(self, field: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])

    def cpu_seconds(self) -> float:
        if self.process.poll() is not None:
            return 0
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Cluster:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="chord-compare-"))
        self.servers: list[Server] = []

    def __enter__(self: SomeCluster) -> SomeCluster:
        return self

    def __exit__(self, *_: object) -> None:
        for server in self.servers:
            server.end()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, command: Callable[[int, Path], list[Word]], port: int | None = None) -> Server:
        port = port or next(PORTS)
        folder = self.folder / str(port)
        folder.mkdir(mode=0o700)
        self.servers.append(Server(port, command(port, folder), folder))
        return self.servers[-1]

    def addresses(self) -> str:
        return ",".join(server.address for server in self.servers)

    def memory_bytes(self) -> int:
        return sum(server.memory_bytes() for server in self.servers)

    def cpu_seconds_over(self, seconds: float) -> float:
        before = sum(server.cpu_seconds() for server in self.servers)
        time.sleep(seconds)
        return sum(server.cpu_seconds() for server in self.servers) - before

    def await_quiet(self) -> None:
        """Lets background work end, so that it isn't charged to the next measurement."""
        await_true(lambda: self.cpu_seconds_over(0.5) < 0.05 + 0.005 * len(self.servers), 600)


def cluster_target(cli: Path | str, port: int) -> list[str]:
    ranges = json.loads(run(cli, "-h", HOST, "-p", port, "--json", "cluster", "slots"))
    nodes = ",".join(f"{master[0]}:{master[1]}" for _, _, master, *_ in ranges)
    return ["--via=redis", f"--nodes={nodes}", "--first-slots=" + ",".join(str(r[0]) for r in ranges)]


class Redis(Cluster):
    """Three masters with two replicas each, which sync every write. `name` may be valkey."""

    def __init__(self, name: str) -> None:
        super().__init__()
        programs = BUILD / "peers" / name / "bin"
        self.cli = programs / f"{name}-cli"
        for _ in range(9):
            self.start(
                lambda port, folder: [
                    *(programs / f"{name}-server", "--bind", HOST, "--bind-source-addr", HOST, "--port", port),
                    *("--dir", folder, "--cluster-enabled", "yes", "--protected-mode", "no", "--save", ""),
                    *("--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", 0),
                ]
            )
        await_true(lambda: all("Ready to accept" in log.read_text() for log in self.folder.glob("*.log")))
        run(self.cli, "--cluster", "create", *self.addresses().split(","), "--cluster-replicas", 2, "--cluster-yes")
        await_true(lambda: self.count("state=online", "info") == 6 and self.count("state:ok", "cluster", "info") == 9)

    def ask_all(self, *command: str) -> Iterator[str]:
        return (run(self.cli, "-h", HOST, "-p", server.port, *command) for server in self.servers)

    def count(self, text: str, *command: str) -> int:
        return sum(reply.count(text) for reply in self.ask_all(*command))

    def await_quiet(self) -> None:
        await_true(lambda: self.count("aof_rewrite_in_progress:0", "info") == 9)
        super().await_quiet()

    def target(self) -> list[str]:
        return cluster_target(self.cli, self.servers[0].port)


class Etcd(Cluster):
    def __init__(self) -> None:
        super().__init__()
        peers = {next(PORTS): f"http://{HOST}:{next(PORTS)}" for _ in range(3)}
        for client_port in peers:
            self.start(
                lambda port, folder: [
                    *(ETCD / "etcd", "--name", port, "--data-dir", folder, "--logger", "zap"),
                    *("--listen-client-urls", f"http://{HOST}:{port}", "--advertise-client-urls", f"http://{HOST}:{port}"),
                    *("--listen-peer-urls", peers[port], "--initial-advertise-peer-urls", peers[port]),
                    *("--initial-cluster", ",".join(f"{name}={url}" for name, url in peers.items())),
                ],
                client_port,
            )
        await_true(lambda: all("serving client traffic" in log.read_text() for log in self.folder.glob("*.log")))

    def leader(self) -> Server:
        members = json.loads(run(ETCD / "etcdctl", "--endpoints", self.addresses(), "-w", "json", "endpoint", "status"))
        address = next(m["Endpoint"] for m in members if m["Status"]["leader"] == m["Status"]["header"]["member_id"])
        return next(server for server in self.servers if server.address == address)

    def target(self) -> list[str]:
        return ["--via=etcd", f"--nodes={self.addresses()}"]


class Ring(Cluster):
    """ChordKV, with default settings but for `flags`."""

    def __init__(self, nodes: int = 3, partitioner: str = "hash", flags: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.flags = flags
        self.redis_ports: list[int] = []
        self.add()
        self.chord("init", "--partitioner", partitioner)
        for _ in range(nodes - 1):
            self.add()
        self.wait()

    def add(self) -> Server:
        self.redis_ports.append(next(PORTS))
        join = ["--join", self.servers[0].address] if self.servers else []
        return self.start(
            lambda port, folder: [
                *(BUILD / "bin/chordd", "--data-dir", folder, "--listen", f"{HOST}:{port}", *join, *self.flags),
                *("--redis-listen", f"{HOST}:{self.redis_ports[-1]}"),
            ]
        )

    def chord(self, *words: Word) -> str:
        return run(BUILD / "bin/chord", "--node", self.servers[0].address, *words)

    def wait(self) -> None:
        self.chord("wait", "--nodes", len(self.servers), "--timeout", "10m")

    def false_alarms(self) -> int:
        """How often a node has taken another for down."""
        return sum(log.read_text().count(" is down") for log in self.folder.glob("*.log"))

    def target(self, via: str = "library") -> list[str]:
        """`via` is library, grpc, redis for a cluster client, or forwarding for a plain one."""
        if via == "redis":
            return cluster_target("redis-cli", self.redis_ports[0])
        if via == "forwarding":
            return ["--via=redis", f"--nodes={HOST}:{self.redis_ports[0]}"]
        return [f"--via={via}", f"--nodes={self.addresses()}"]
