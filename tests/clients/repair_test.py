"""What an operator does when nodes and disks fail, on real processes."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess

from http_ring import fetch
from ring import BUILD, HOST, PORTS, RingTest, eventually

KEYS = [f"key {i}" for i in range(600)]


class RepairTest(RingTest):
    def form_loaded_ring(self, count, *flags, **options):
        self.form_ring(count, "--vnodes", "16", *flags, **options)
        self.assertEqual(set(self.connect().pipeline([("SET", key, f"value of {key}") for key in KEYS])), {"OK"})
        self.wait()

    def try_chord(self, *args, answer=""):
        command = [BUILD / "bin/chord", "--node", self.nodes[0].address, *args]
        return subprocess.run(command, input=answer, capture_output=True, text=True, timeout=200)

    def expect(self, status, text, *args, **options):
        done = self.try_chord(*args, **options)
        self.assertEqual(done.returncode, status, done)
        self.assertIn(text, done.stdout + done.stderr)
        return done.stdout

    def entry(self, node):
        nodes = json.loads(self.try_chord("status", "--json").stdout)["nodes"]
        return min((n for n in nodes if n["address"] == node.address), key=lambda n: n["state"] != "up")

    def lose(self, *nodes):
        for node in nodes:
            node.stop()
            self.nodes.remove(node)

    def surviving_keys(self):
        values = self.connect().pipeline([("GET", key) for key in KEYS])
        kept = [key for key, value in zip(KEYS, values) if value is not None]
        self.assertEqual([v for v in values if v is not None], [f"value of {key}".encode() for key in kept])
        return kept

    def expect_refusal(self, node, status, text):
        done = subprocess.run(node.command, capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(text, done.stderr)
        self.assertNotIn("serving as", done.stderr)

    def data_dir(self, node):
        return self.folder / str(node.port)


class Remove(RepairTest):
    def test_a_removed_node_is_replaced_at_once_and_turned_away(self):
        self.form_loaded_ring(4, "--repair-after", "1h")
        victim = self.nodes[3]
        victim_id = self.entry(victim)["id"]
        self.expect(3, "leave", "remove", victim_id)
        self.expect(2, "no node", "remove", "1234")
        self.lose(victim)
        eventually(lambda: f"chord remove {victim_id}" in self.expect(1, "is down", "status"))
        self.expect(0, "removed", "remove", victim_id)
        self.wait()
        self.assertEqual([node["replica_keys"] for node in self.status()["nodes"]], [len(KEYS)] * 3)
        self.expect(0, "removed", "remove", victim_id)

        for node in self.nodes:
            node.stop()
            node.start()
        self.wait()
        self.expect_refusal(victim, 5, "was removed")
        for node in self.nodes:
            node.stop()
        self.expect_refusal(victim, 5, "was removed")

    def test_too_few_nodes_take_force_and_status_tells_who_may_stop(self):
        self.form_loaded_ring(3)
        first, _, victim = self.nodes
        victim_id = self.entry(victim)["id"]
        self.expect(0, "is safe to stop", "status", "--can-stop", victim_id)
        self.lose(victim)
        self.expect(1, "not safe to stop", "status", "--can-stop", first.address)
        self.assertFalse(self.entry(first)["safe_to_stop"])
        self.expect(2, "no node", "status", "--can-stop", "elsewhere:1")
        self.expect(3, "--force", "remove", victim_id)
        self.expect(0, "removed", "remove", victim_id, "--force")
        self.wait()
        self.expect(0, "2 of their 3 copies", "status")
        self.assertEqual(self.surviving_keys(), KEYS)


class Recover(RepairTest):
    def test_one_survivor_of_three_has_every_key(self):
        self.form_loaded_ring(3)
        self.expect(0, "nothing to recover", "recover")
        lost = self.nodes[1:]
        lost_id = self.entry(lost[0])["id"]
        self.lose(*lost)
        self.expect(1, "chord recover", "status")
        self.expect(1, "some keys are unavailable", "status")
        self.expect(3, "chord recover", "remove", lost_id, "--force")
        self.expect(0, "100% of all keys", "recover", "--dry-run")
        self.expect(3, "nothing was changed", "recover")
        self.expect(3, lost_id, "recover", answer="no\n")
        self.expect(3, "", "get", KEYS[0], "--timeout", "300ms")

        self.expect(0, "recovered", "recover", answer="yes\n")
        self.wait()
        self.assertEqual(self.surviving_keys(), KEYS)
        self.expect_refusal(lost[0], 5, "was removed")
        self.join()
        self.join()
        self.wait()
        self.assertEqual([node["replica_keys"] for node in self.status()["nodes"]], [len(KEYS)] * 3)

    def test_a_node_that_returned_is_not_given_up(self):
        self.form_loaded_ring(3)
        for node in self.nodes[1:]:
            node.stop()
        command = [BUILD / "bin/chord", "--node", self.nodes[0].address, "recover"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as asking:
            self.assertIn("shut out", asking.stdout.readline())
            for node in self.nodes[1:]:
                node.start()
            self.wait()
            self.assertIn("nothing was changed", asking.communicate("yes\n", timeout=60)[1])
        self.assertEqual(asking.returncode, 3)
        self.wait()

    def test_it_says_what_has_no_copy_and_loses_only_that(self):
        self.form_loaded_ring(5)
        held = {key: set(json.loads(self.chord("lookup", key, "--json"))["replicas"]) for key in KEYS[:100]}
        doomed = held[KEYS[0]]
        self.lose(*[node for node in self.nodes if node.address in doomed])
        report = json.loads(self.chord("recover", "--yes", "--json"))
        self.assertEqual({node["address"] for node in report["lost_nodes"]}, doomed)
        self.wait()
        kept = self.surviving_keys()
        self.assertEqual([key for key in held if key in kept], [key for key in held if held[key] != doomed])
        self.assertAlmostEqual(report["revived_from"]["nothing"]["share_of_keys"], 1 - len(kept) / len(KEYS), delta=0.08)
        self.chord("put", KEYS[0], "again")


class Disks(RepairTest):
    def limit_files(self, node, size):
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def fill_disk(self, node):
        self.limit_files(node, 20000)
        writer = self.connect()

        def write_and_look():
            writer("SET", "filler", "x" * 30000)
            return "disk is full" in self.try_chord("status").stdout

        eventually(write_and_look)

    def test_a_node_waits_out_a_full_disk_while_the_others_serve(self):
        self.form_loaded_ring(3)
        victim = self.nodes[2]
        victim_id = self.entry(victim)["id"]
        self.fill_disk(victim)
        self.assertEqual(set(self.connect().pipeline([("INCR", f"n{i}") for i in range(100)])), {1})
        self.expect(3, "still runs", "recover")
        self.nodes[1].stop()
        self.expect(3, "lost their majority", "remove", victim_id, "--force")
        self.nodes[1].start()

        self.limit_files(victim, resource.RLIM_INFINITY)
        self.wait()
        self.assertIsNone(victim.process.poll())
        self.assertEqual(self.entry(victim)["id"], victim_id)
        self.assertEqual(self.entry(victim)["replica_keys"], len(KEYS) + 101)

        self.fill_disk(victim)
        self.assertEqual(victim.stop(signal.SIGTERM), 0)

    def test_it_also_waits_with_room_for_a_probe_but_not_for_its_store(self):
        port = next(PORTS)
        self.form_ring(1, "--http-listen", f"{HOST}:{port}")
        node = self.nodes[0]
        writes = [("SET", f"big{i}", os.urandom(1 << 20)) for i in range(12)]
        self.assertEqual(set(self.connect().pipeline(writes)), {"OK"})
        node.stop()
        node.command = ["prlimit", f"--fsize={9 << 20}:unlimited", *node.command]
        node.start()

        def says(path, text):
            with contextlib.suppress(OSError):  # It starts over now and then.
                return text in fetch(port, path).text

        eventually(lambda: says("/healthz", "the table failed"))
        eventually(lambda: says("/metrics", "chord_disk_available_bytes"))
        self.limit_files(node, resource.RLIM_INFINITY)
        self.wait()
        self.assertEqual(self.connect()("GET", "big11"), writes[11][2])

    def test_settings_that_are_bad_when_it_starts_over_dont_stop_a_supervisor(self):
        password = self.folder / "password"
        password.write_text("secret")
        self.form_ring(1, "--password-file", password)
        node = self.nodes[0]
        password.write_text("")
        self.limit_files(node, 20000)
        self.try_chord("put", "filler", "x" * 30000, "--timeout", "1s")
        self.assertEqual(node.process.wait(60), 3)
        password.write_text("secret")
        node.start()

    def test_nodes_that_are_all_damaged_found_no_empty_ring(self):
        self.form_loaded_ring(2)
        for node in self.nodes:
            node.stop()
        for node in self.nodes:
            shutil.rmtree(self.data_dir(node) / "journal")
            node.start()
        self.expect(3, "data is damaged", "init", "--force")

    def damage_table(self, node):
        """In the middle of a file, where opening it doesn't look."""
        table = max((self.data_dir(node) / "table").glob("*.sst"), key=lambda path: path.stat().st_size)
        data = bytearray(table.read_bytes())
        data[len(data) // 3] ^= 0xFF
        table.write_bytes(data)

    def test_a_damaged_node_is_rebuilt_in_its_place_but_only_once(self):
        self.form_loaded_ring(3, "--repair-after", "1h", "--zone", "north")
        self.nodes.append(self.nodes.pop(0))  # The founder, whose --join names only itself.
        victim = self.nodes[2]
        before = self.entry(victim)
        del victim.command[-2:]  # Its zone.
        victim.stop()
        victim.start()
        self.wait()
        victim.stop()
        self.damage_table(victim)
        victim.start()

        def rebuilt():
            status = json.loads(self.try_chord("status", "--json").stdout)
            return status["healthy"] and before["id"] not in [node["id"] for node in status["nodes"]]

        eventually(rebuilt)
        after = self.entry(victim)
        self.assertEqual({**after, "id": before["id"]}, before)
        self.assertTrue(any((self.data_dir(victim) / "damaged/table").iterdir()))
        self.nodes.reverse()
        self.assertEqual(self.surviving_keys(), KEYS)

        victim.stop()
        shutil.rmtree(self.data_dir(victim) / "journal")
        self.expect_refusal(victim, 3, "the disk is suspect")

    def test_a_lone_node_keeps_its_damaged_data_where_it_is(self):
        self.form_loaded_ring(1)
        node = self.nodes[0]
        node.stop()
        shutil.rmtree(self.data_dir(node) / "journal")
        self.expect_refusal(node, 3, "no other replicas")
        self.assertFalse((self.data_dir(node) / "damaged").exists())
