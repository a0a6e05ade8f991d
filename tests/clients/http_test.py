"""chordd's HTTP port: metrics, probes, and what it refuses."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import grpc
from http_ring import HOSTILE, HttpRingTest, Scrape, fetch
from ring import BUILD, HOST, PORTS, eventually, is_listening


def total(nodes, name, **labels):
    return sum(Scrape(node)(name, **labels) for node in nodes)


class Metrics(HttpRingTest):
    @contextlib.contextmanager
    def counts(self, **expected):
        """Exactly these requests end on the first node, such as read__ok=3."""
        before = Scrape(self.nodes[0])
        yield
        after = Scrape(self.nodes[0])
        grown = {
            "{kind}__{outcome}".format(**s.labels): s.value - before(s.name, **s.labels)
            for s in after.matching("chord_requests_total")
        }
        self.assertEqual({name: by for name, by in grown.items() if by}, expected)
        for histogram in ("chord_request_duration_seconds_count", "chord_request_hops_count"):
            self.assertEqual(after(histogram) - before(histogram), sum(expected.values()))

    def test_every_front_end_is_counted_once(self):
        self.form_ring(3, "--zone", HOSTILE)
        redis = self.connect()
        with self.counts(write__ok=300):
            self.fill(300)
        with self.counts(read__ok=300, read__not_found=100):
            for i in range(200):
                redis("GET", f"key{i}")
            redis.pipeline([["GET", f"key{i}"] for i in range(200, 400)])
        with self.counts(write__ok=51, write__invalid=1, write__condition_failed=1):
            redis.pipeline([["INCR", "n"]] * 50 + [["SET", "n", "x"], ["INCR", "n"], ["SET", "n", 1, "NX"]])
        with self.counts(write__ok=1, read__ok=20, stale_read__ok=1):
            self.chord("put", "streamed", "1")
            for i in range(20):
                self.chord("get", f"key{i}")
            self.chord("get", "key0", "--stale")
        with self.counts(read__ok=1), grpc.insecure_channel(self.nodes[0].address, [("grpc.enable_http_proxy", 0)]) as channel:
            channel.unary_unary("/chord.v1.KeyValue/Get")(b"\x0a\x04key0", timeout=60)

        scrape = Scrape(self.nodes[0])
        requests, direct = scrape("chord_request_hops_count"), scrape("chord_request_hops_bucket", le="0")
        self.assertTrue(0.1 * requests < direct < 0.6 * requests, (direct, requests))
        self.assertGreaterEqual(scrape("chord_request_hops_sum"), requests - direct)
        self.assertGreater(scrape("chord_request_duration_seconds_sum", kind="write"), 0)
        self.assertGreater(total(self.nodes[1:], "chord_peer_requests_total"), 300)
        self.assertEqual(total(self.nodes[1:], "chord_requests_total"), 0)
        self.assertEqual(scrape("chord_node_info", zone=HOSTILE, address=self.nodes[0].address), 1)

    def test_reads_that_take_other_ways_are_counted_once(self):
        self.form_ring(2)
        redis = self.connect()
        redis.pipeline([["SET", f"large{i}", "v" * (1 << 20)] for i in range(24)])
        with self.counts(read__ok=24):
            redis.pipeline([["GET", f"large{i}"] for i in range(24)])

        def owner(key):
            return json.loads(self.chord("lookup", key, "--json"))["owner"]["address"]

        hot = next(key for key in map(str, range(100)) if owner(key) != self.nodes[0].address)
        clients = [self.connect() for _ in range(20)]

        def read_together():
            for _ in range(20):
                for client in clients:
                    client.send(client.encode("GET", hot))
                for client in clients:
                    client.read()
            return self.api("ring")["status"]["hot_keys"]

        eventually(read_together)
        with self.counts(read__not_found=400):
            read_together()

    def test_failure_and_handover_show(self):
        self.form_ring(3, "--vnodes", "16")
        self.fill(500)
        for name in ("chord_arcs_under_replicated", "chord_handover_backlog_arcs", "chord_handover_paused"):
            self.assertEqual(total(self.nodes, name), 0)
        self.assertGreater(total(self.nodes, "chord_arcs", role="follower"), 0)

        self.chord("handover", "pause")
        eventually(lambda: total(self.nodes, "chord_handover_paused") == 3)
        old, copied = self.nodes[:], total(self.nodes, "chord_handover_bytes_total")
        self.join("--vnodes", "16")
        eventually(lambda: total(old, "chord_handover_backlog_arcs") > 0)
        self.chord("handover", "resume")
        self.wait()
        self.assertEqual(total(self.nodes, "chord_handover_backlog_arcs"), 0)
        self.assertGreater(total(old, "chord_handover_bytes_total"), copied)

        won = total(old, "chord_elections_total", outcome="won")
        self.nodes[3].stop()
        eventually(lambda: total(old, "chord_nodes", state="down") == 3)
        eventually(lambda: total(old, "chord_elections_total", outcome="won") > won)
        eventually(lambda: total(old, "chord_arcs_under_replicated") > 0)
        self.nodes[3].start()
        eventually(lambda: total(old, "chord_arcs_under_replicated") == 0)

        for node in self.nodes[1:]:
            node.stop()
        eventually(lambda: Scrape(old[0])("chord_arcs", role="leaderless") > 0)

    def test_disk_and_clock_show(self):
        self.form_ring(3, "--vnodes", "4")
        node = self.nodes[1]
        before = Scrape(node)
        disk = os.statvfs(self.folder)
        self.assertEqual(before("chord_disk_size_bytes"), disk.f_blocks * disk.f_frsize)
        self.assertTrue(0 < before("chord_disk_available_bytes") < before("chord_disk_size_bytes"))
        self.connect().pipeline([["SET", i, os.urandom(1 << 20)] for i in range(24)])
        eventually(lambda: Scrape(node)("chord_disk_used_bytes") > max(before("chord_disk_used_bytes"), 20 << 20))

        self.assertEqual(before("chord_clock_skew_seconds"), 0)
        node.stop(signal.SIGTERM)
        library = "/usr/$LIB/faketime/libfaketimeMT.so.1"
        node.start({"LD_PRELOAD": library, "FAKETIME": "+1h", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "PATH": "/usr/bin"})
        eventually(lambda: is_listening(node.http))
        eventually(lambda: any(3590 < s.value < 3610 for s in Scrape(node).matching("chord_clock_skew_seconds")))


class Port(HttpRingTest):
    def test_a_node_without_a_ring_is_alive_but_not_ready(self):
        node = self.join()
        self.assertEqual(fetch(node.http, "/healthz").status, 200)
        for path in ("/readyz", "/api/ring"):
            response = fetch(node.http, path)
            self.assertEqual(response.status, 503)
            self.assertIn("chord init", response.text)
        self.assertEqual(Scrape(node)("chord_ready"), 0)
        self.chord("init")
        eventually(lambda: fetch(node.http, "/readyz").status == 200)
        self.assertEqual(Scrape(node)("chord_ready"), 1)

    def test_a_node_that_cannot_catch_up_is_not_ready(self):
        self.form_ring(3, "--vnodes", "4")
        for node in self.nodes:
            node.stop()
        first = self.nodes[0]
        first.start()
        eventually(lambda: is_listening(first.http) and "catching up" in fetch(first.http, "/readyz").text)
        self.assertEqual([fetch(first.http, path).status for path in ("/healthz", "/readyz")], [200, 503])
        for node in self.nodes[1:]:
            node.start()
        eventually(lambda: fetch(first.http, "/readyz").status == 200)

    def test_idle_and_slow_connections_hold_nothing_up(self):
        self.form_ring(1)
        node = self.nodes[0]
        eventually(lambda: fetch(node.http, "/readyz").status == 200)

        def threads():
            return len(list(Path(f"/proc/{node.process.pid}/task").iterdir()))

        before = threads()
        links = [self.enterContext(socket.create_connection((HOST, node.http), timeout=20)) for _ in range(600)]
        for link in links[-100:]:
            link.sendall(b"GET /healthz HTTP/1.1\r\nHost: loc")
        self.assertEqual([fetch(node.http, path).status for path in ("/healthz", "/readyz", "/metrics")], [200] * 3)
        self.assertLess(threads(), before + 10)
        self.assertEqual(links[0].recv(1), b"")
        for link in links[-100:]:
            link.sendall(b"alhost\r\n\r\n")
        for link in links[-100:]:
            self.assertTrue(link.recv(4096).startswith(b"HTTP/1.1 200"))

    def test_bad_requests_are_refused(self):
        self.form_ring(1)
        port, token = self.nodes[0].http, self.api("ring")["placement"]["tokens"][0]
        lookup = f"/api/lookup?route=best&token={token}"
        for status, path, options in [
            (404, "/../../etc/passwd", {}),
            (405, "/metrics", {"method": "DELETE"}),
            (400, "/api/fingers?token=x", {}),
            (404, f"/api/fingers?token={int(token) + 1}", {}),
            (400, f"/api/lookup?route=sideways&token={token}", {"method": "POST"}),
            (200, lookup, {"method": "POST", "body": b"\xff" * 65536}),
            (413, lookup, {"method": "POST", "body": b"k" * 1_000_000}),
            (431, "/", {"headers": {"Cookie": "c" * 100_000}}),
            (403, "/api/ring", {"headers": {"Host": f"rebound.example:{port}"}}),
            (403, "/", {"headers": {"Host": "127.0.0.1.example"}}),
            (200, "/healthz", {"headers": {"Host": "rebound.example"}}),
            (200, "/", {"headers": {"Host": "localhost:9000"}}),
            (200, "/", {"headers": {"Host": "[::1]"}, "method": "HEAD"}),
        ]:
            with self.subTest(path=path, status=status):
                self.assertEqual(fetch(port, path, **options).status, status)
        with socket.create_connection((HOST, port), timeout=60) as link:
            link.sendall(b"*1\r\n$4\r\nPING\r\n\r\n")
            self.assertTrue(link.recv(4096).startswith(b"HTTP/1.1 400"))
        self.assertIn("default-src 'none'", fetch(port, "/").headers["Content-Security-Policy"])

    def test_a_taken_port_is_refused(self):
        port = self.join().http
        flags = ["--data-dir", self.folder / "second", "--listen", f"{HOST}:{next(PORTS)}", "--http-listen", f"{HOST}:{port}"]
        done = subprocess.run([BUILD / "bin/chordd", *flags], capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 3)
        self.assertIn(f"port {port} of {HOST}: Address already in use", done.stderr)

    def test_an_open_port_needs_consent(self):
        flags = ["--data-dir", self.folder / "open", "--listen", f"{HOST}:{next(PORTS)}", "--http-listen", "0.0.0.0:1"]
        done = subprocess.run([BUILD / "bin/chordd", *flags], capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 2)
        self.assertIn("--http-listen 0.0.0.0:1 is beyond loopback", done.stderr)

    def test_a_local_ring_has_a_dashboard_if_it_can(self):
        def bind(port):
            with contextlib.suppress(OSError):
                return self.enterContext(socket.create_server(("127.0.0.1", port)))

        for port in range(28000 + os.getpid() % 900, 30000):
            if (own := bind(port)) and (taken := bind(port + 1000)):
                break
        own.close()
        command = [BUILD / "bin/chord", "local", "--nodes", "1", "--dir", self.folder / "local", "--port", str(port)]

        @contextlib.contextmanager
        def welcome(*flags):
            with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True) as local:
                try:
                    text = ""
                    while "Ctrl-C" not in text and (line := local.stdout.readline()):
                        text += line
                    self.assertIn("is running", text)
                    yield text
                finally:
                    local.send_signal(signal.SIGINT)

        with welcome() as text:
            self.assertIn("No dashboard", text)
        refused = subprocess.run([*command, "--http-port", str(port + 1000)], capture_output=True, text=True, timeout=60)
        self.assertIn("change --http-port", refused.stderr)
        taken.close()
        with welcome("--http-port", "0") as text:
            self.assertNotIn("http:", text)
        with welcome() as text:
            printed = int(re.search(r"http://127.0.0.1:(\d+)/", text)[1])
            self.assertIn("<title>ChordKV", fetch(printed, "/", host="127.0.0.1").text)
