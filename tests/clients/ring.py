"""Real chordd processes with Redis ports, and a bare RESP connection, for third-party clients' tests."""

import itertools
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CHORD_BUILD_DIR", ROOT / "build"))
# A loopback address of this process's own, so that tests which run side by side can't collide.
HOST = f"127.{64 + (os.getpid() >> 16)}.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
PORTS = itertools.count(17400)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition never held")
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Error(str):
    """An error reply."""


class Status(str):
    """A simple string."""


class Connection:
    def __init__(self, port):
        self.socket = socket.create_connection((HOST, port), timeout=60)
        self.input = self.socket.makefile("rb")

    def close(self):
        self.input.close()
        self.socket.close()

    @staticmethod
    def encode(*words):
        parts = [w if isinstance(w, bytes) else str(w).encode() for w in words]
        return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)

    def send(self, data):
        self.socket.sendall(data)

    def read(self):
        line = self.input.readline()
        if not line:
            raise EOFError
        kind, rest = line[:1], line[1:-2]
        if kind in b"+-":
            return (Status if kind == b"+" else Error)(rest.decode("latin-1"))
        if kind == b"_" or (kind in b"$*" and rest == b"-1"):
            return None
        if kind == b":":
            return int(rest)
        if kind in b"$=":
            return self.input.read(int(rest) + 2)[:-2]
        if kind == b"%":
            return {self.read(): self.read() for _ in range(int(rest))}
        assert kind in b"*~", line
        return [self.read() for _ in range(int(rest))]

    def __call__(self, *words):
        return self.pipeline([words])[0]

    def pipeline(self, commands):
        self.send(b"".join(self.encode(*command) for command in commands))
        return [self.read() for _ in commands]


class Node:
    def __init__(self, folder, join, flags):
        self.address, self.port = f"{HOST}:{next(PORTS)}", next(PORTS)
        self.log = folder / f"{self.port}.log"
        self.command = [BUILD / "bin/chordd", "--data-dir", folder / str(self.port), "--listen", self.address]
        self.command += ["--redis-listen", f"{HOST}:{self.port}", "--join", join or self.address, *flags]
        self.start()

    def start(self, environment=None):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self.command], stderr=log, env=environment
            )
        eventually(lambda: is_listening(self.port))

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(60)

    def memory_mib(self, field="VmRSS"):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) >> 10 for line in lines if line.startswith(field))


class RingTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="chord-")))
        self.nodes = []

    def join(self, *flags):
        node = Node(self.folder, self.nodes[0].address if self.nodes else None, flags)
        self.addCleanup(lambda: self.assertIn(node.stop(), (0, -signal.SIGKILL), node.log.read_text()))
        self.nodes.append(node)
        return node

    def form_ring(self, count, *flags, partitioner="hash"):
        self.join(*flags)
        self.chord("init", "--partitioner", partitioner)
        while len(self.nodes) < count:
            self.join(*flags)
        self.wait()

    def wait(self):
        self.chord("wait", "--nodes", len(self.nodes), "--timeout", "200s")

    def chord(self, *args):
        return self.run_program(BUILD / "bin/chord", "--node", self.nodes[0].address, *args)

    def status(self):
        return json.loads(self.chord("status", "--json"))

    def run_program(self, *command, **options):
        done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, **options)
        self.assertEqual(done.returncode, 0, f"{command}: {done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def connect(self, port=None):
        connection = Connection(port or self.nodes[0].port)
        self.addCleanup(connection.close)
        return connection
