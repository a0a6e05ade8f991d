"""Clients that misbehave cost bounded memory, and disturb nobody else."""

import contextlib
import resource
import socket
import subprocess
import threading
from pathlib import Path

from ring import HOST, Connection, RingTest, eventually

MIB = 1 << 20


class Abuse(RingTest):
    def assert_serves(self):
        for node in self.nodes:
            replies = self.connect(node.port).pipeline([["SET", "probe", node.port], ["GET", "probe"]])
            self.assertEqual(replies, ["OK", b"%d" % node.port])
        self.assertTrue(self.status()["healthy"])

    def test_large_gets_that_are_never_read(self):
        self.form_ring(4)
        for key in range(16):
            self.connect()("SET", key, b"v" * 2 * MIB)
        before = self.nodes[0].memory_mib()
        hog = self.connect()
        hog.send(b"".join(Connection.encode("GET", i % 16) for i in range(100_000)))
        hog.socket.recv(1, socket.MSG_PEEK)
        for _ in range(5):
            self.assert_serves()
        self.assertLess(self.nodes[0].memory_mib("VmHWM") - before, 250)
        self.assertEqual([len(hog.read()) for _ in range(100)], [2 * MIB] * 100)

    def test_large_gets_after_many_small_ones(self):
        self.form_ring(1, "--cache-size", "32MiB")
        hog = self.connect()
        for key in range(200):
            hog("SET", key, b"v" * 4 * MIB)
        hog.pipeline([["GET", f"missing{i}"] for i in range(2000)])
        hog.send(b"".join(Connection.encode("GET", key) for key in range(200)))
        hog.socket.recv(1, socket.MSG_PEEK)
        self.assertEqual(len(self.connect()("GET", 0)), 4 * MIB)
        self.assertEqual([len(hog.read()) for _ in range(200)], [4 * MIB] * 200)
        self.assertLess(self.nodes[0].memory_mib("VmHWM"), 500)

    def test_memory_is_given_back_after_a_burst_of_reads(self):
        self.form_ring(1)
        node = self.nodes[0]
        self.connect()("SET", "k", b"v" * 4 * MIB)
        before = node.memory_mib()
        hogs = [self.connect() for _ in range(8)]
        for hog in hogs:
            hog.send(Connection.encode("GET", "k") * 20)
        eventually(lambda: node.memory_mib() > before + 80)
        for hog in hogs:
            self.assertEqual([len(hog.read()) for _ in range(20)], [4 * MIB] * 20)
            hog.socket.close()
        eventually(lambda: node.memory_mib() < before + 40)

    def test_many_that_never_read_are_closed(self):
        self.form_ring(1)
        self.connect()("SET", "k", b"v" * 4 * MIB)
        for _ in range(60):
            self.connect().send(Connection.encode("GET", "k") * 1000)
        eventually(lambda: "closing the Redis connection" in self.nodes[0].log.read_text())
        self.assert_serves()
        self.assertLess(self.nodes[0].memory_mib("VmHWM"), 1500)

    def test_a_long_pipeline_may_be_sent_before_any_of_it_is_read(self):
        self.form_ring(1)
        redis = self.connect()
        redis("SET", "k" * 60, "v" * 200)
        self.assertEqual(redis.pipeline([["GET", "k" * 60]] * 300_000), [b"v" * 200] * 300_000)

    def test_idle_connections(self):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        self.form_ring(3)
        before = self.nodes[0].memory_mib()
        idle = [self.connect() for _ in range(5000)]
        for connection in idle:
            self.assertEqual(len(connection("ECHO", "x" * 50_000)), 50_000)
        self.assert_serves()
        self.assertLess(self.nodes[0].memory_mib() - before, 50)
        for connection in idle:
            connection.close()
        redis = self.connect()
        eventually(lambda: redis("CLIENT", "LIST").count(b"\n") == 2)

    def test_malformed_frames_end_only_their_connection(self):
        self.form_ring(1)
        for frame, complaint in [
            (b"*x\r\n", "invalid multibulk length"),
            (b"*99999999999\r\n", "invalid multibulk length"),
            (b"*1\r\n:1\r\n", "expected '$', got ':'"),
            (b"*1\r\n$-5\r\n", "invalid bulk length"),
            (b"*1\r\n$99999999999\r\n", "invalid bulk length"),
            (b"*1\r\n$1\r\nabc\r\n", "not as long as it says"),
            (b'GET "a\r\n', "unbalanced quotes"),
            (b"x" * MIB, "too big inline request"),
        ]:
            redis = self.connect()
            redis.send(b"PING\r\n" + frame)
            self.assertEqual(redis.read(), "PONG")
            self.assertIn(complaint, redis.read())
            self.assertRaises(EOFError, redis.read)
        self.assert_serves()

    def test_oversized_commands_are_refused_at_once_and_skipped(self):
        self.form_ring(1)
        before = self.nodes[0].memory_mib()
        redis = self.connect()
        redis.send(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n" % (400 * MIB))
        self.assertIn("16 MiB", redis.read())
        for _ in range(400):
            redis.send(b"x" * MIB)
        redis.send(b"\r\n")
        self.assertIn("64 KiB", redis("SET", "k" * 65537, 1))
        self.assertEqual(redis("DBSIZE"), 0)
        for _ in range(200):
            self.connect().send(b"*1000000\r\n$16000000\r\nx")
        self.assert_serves()
        self.assertLess(self.nodes[0].memory_mib("VmHWM") - before, 50)
        self.assertEqual(redis("SET", "k" * 65536, b"v" * 16 * MIB), "OK")
        # Huge pages would make a node stall on such values.
        self.assertNotIn(" hg ", Path(f"/proc/{self.nodes[0].process.pid}/smaps").read_text())

    def test_a_web_page_cant_send_commands(self):
        self.form_ring(1)
        for start in [b"POST / HTTP/1.1", b"GET /x HTTP/1.1", b"PUT /x HTTP/1.1", b"\r\nHost: a"]:
            redis = self.connect()
            redis.send(start + b"\r\n\r\nSET hacked 1\r\n")
            self.assertRaises(EOFError, redis.read)
        redis = self.connect()
        redis.send(b"EXISTS hacked\nSET 'a b' \"c\\x41\\n\"\r\nGET 'a b'\r\n")
        redis.socket.shutdown(socket.SHUT_WR)
        self.assertEqual([redis.read() for _ in range(3)], [0, "OK", b"cA\n"])
        self.assertRaises(EOFError, redis.read)


class HotKey(RingTest):
    def flood(self, *command):
        """Keeps 100,000 requests outstanding on each node, far more than it serves in a round."""
        for node in self.nodes:
            where = ["-h", HOST, "-p", str(node.port)]
            load = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "redis-benchmark", *where, "-c", "100", "-P", "1000", "-n", "20000000", *command],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            self.addCleanup(load.wait)
            self.addCleanup(load.kill)

    def assert_others_are_served(self):
        eventually(lambda: [hot["key"] for hot in self.status()["hot_keys"]][:1] == ["hot"])
        redis = self.connect()
        for i in range(20):
            self.assertEqual(redis.pipeline([["SET", i, i], ["GET", i]]), ["OK", b"%d" % i])
        for node in self.nodes:
            self.assertNotIn("is down", node.log.read_text())
            self.assertLess(node.memory_mib("VmHWM"), 600)

    def test_reads(self):
        self.form_ring(3)
        self.connect()("SET", "hot", "v" * 100)
        self.flood("GET", "hot")
        self.assert_others_are_served()

    def test_writes(self):
        self.form_ring(3)
        self.flood("INCR", "hot")
        self.assert_others_are_served()

    def test_senders_that_never_wait(self):
        """These offer as much as the connections take, so more than any multiple of what is served."""
        self.form_ring(3)

        def repeat(work):
            with contextlib.suppress(OSError):
                while work() != b"":
                    pass

        commands = (Connection.encode("GET", "hot") * 9 + Connection.encode("INCR", "hot")) * 10_000
        for node in self.nodes * 4:
            link = self.connect(node.port).socket
            self.addCleanup(link.shutdown, socket.SHUT_RDWR)
            for work in (lambda link=link: link.sendall(commands), lambda link=link: link.recv(MIB)):
                threading.Thread(target=repeat, args=[work], daemon=True).start()
        self.assert_others_are_served()


class PeerPort(RingTest):
    def dial(self, data):
        link = self.enterContext(socket.create_connection((HOST, int(self.nodes[0].address.split(":")[1])), 60))
        link.sendall(data)
        return link.makefile("rb").read()

    def test_another_version_is_refused_by_name(self):
        self.form_ring(1)
        self.assertEqual(self.dial(b"ChordKV peer protocol 9\n"), b"ChordKV peer protocol 1\n")
        self.assertRegex(self.nodes[0].log.read_text(), "protocol 9.*speaks ChordKV peer protocol 1")

    def test_bad_packets_end_only_their_link(self):
        self.form_ring(2)
        for packet in (b"\xff\xff\xff\xff", b"\3\0\0\0\xff\xff\xff"):
            self.assertEqual(self.dial(b"ChordKV peer protocol 1\n" + packet), b"")
        self.assertTrue(self.status()["healthy"])
