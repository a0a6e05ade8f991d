"""What Redis commands answer: against published cases, against a real Redis, and where we differ."""

import json
import random
import shlex
import signal
import subprocess
import threading
import time
import unittest

from ring import HOST, PORTS, ROOT, Error, RingTest, eventually, is_listening

CASES = ROOT.parent / "shared/data/resp/cts.json"


def as_text(reply):
    if isinstance(reply, list):
        return [as_text(item) for item in reply]
    return reply.decode() if isinstance(reply, bytes) else reply


def scan_all(connection, *options):
    cursor, keys = connection("SCAN", 0, *options)
    while cursor != b"0":
        cursor, more = connection("SCAN", cursor, *options)
        keys += more
    return sorted(keys)


class PublishedCases(RingTest):
    @unittest.skipUnless(CASES.exists(), f"{CASES} is absent")
    def test_all_in_scope_pass_through_one_node_of_five(self):
        self.form_ring(5)
        redis = self.connect()
        ours = set(as_text(redis("COMMAND", "LIST")))
        cases = [
            case
            for case in json.loads(CASES.read_text())
            if not case.get("skipped")
            and case.get("tags") != "cluster"
            and all(command.split()[0].lower() in ours for command in case["command"])
        ]
        self.assertEqual(len(cases), 68)
        for case in cases:
            with self.subTest(case["command"]):
                self.assertEqual(redis("FLUSHALL"), "OK")
                replies = [as_text(redis(*shlex.split(command))) for command in case["command"]]
                self.assertEqual(replies, case["result"])


class CommandMaker:
    """Deadlines are long past or far off, so that no reply depends on timing."""

    KEYS = ["a", "b", "", b"\xff\x00", "k[1]", "k*"]
    NUMBERS = [0, 1, -1, 2, 5, -3, 40, "007", "-0", "+1", " 1", "1.5", "", "x", 2**63 - 1, -(2**63), 2**63]
    FLOATS = ["0.1", "-0.1", "1e3", "3.0e-20", "1e4000", "1e5000", "inf", "nan", "0x10", " 1", "1 ", ".5", 7]
    VALUES = [*NUMBERS, *FLOATS, "hello world", b"\r\n\x00", "x" * 300]
    PATTERNS = ["*", "?", "k*", "[a-b]", "[b-a]", "[^a]", "k\\*", "k\\[1]", "k[[]1]", "[a", "?\x00", "[]", "a\\"]
    BAD_TIMES = [0, -1, "x", "", 2**63 - 1, -(2**63), 2**63]

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.spans = iter(self.random.sample(range(1, 900_000), 100_000))

    def time(self, unit):
        if self.random.random() < 0.25:
            return self.pick(self.BAD_TIMES[: 4 if unit == "PXAT" else None] + [1] * ("AT" in unit))
        # Each differs from the others by far more than the test's length, for GT and LT.
        seconds = next(self.spans) * 10_000 + (4_000_005_000 if "AT" in unit else 0)
        return seconds * 1000 + 700 if unit.startswith("P") else seconds

    def options(self, words):
        chosen = []
        for word in self.random.choices(words, k=self.pick([0, 1, 1, 2, 3])):
            chosen += [word, self.time(word)] if word in ("EX", "PX", "EXAT", "PXAT") else [word]
        return chosen

    def on_keys(self, keys):
        key, value, number = self.pick(keys), self.pick(self.VALUES), self.pick(self.NUMBERS)
        some = self.random.choices(keys, k=self.random.randint(1, 3))
        times = ["EX", "PX", "EXAT", "PXAT"]
        unit = self.pick(times)
        expire = {"EX": "EXPIRE", "PX": "PEXPIRE", "EXAT": "EXPIREAT", "PXAT": "PEXPIREAT"}[unit]
        plain = ["GET", "get", "GETDEL", "TYPE", "INCR", "DECR", "STRLEN", "PERSIST"]
        command = self.pick(
            [
                [self.pick(plain), key],
                [self.pick(plain), key],
                [self.pick(["TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"]), key],
                ["SET", key, value],
                ["SET", key, value, *self.options([*times, "NX", "xx", "GET", "KEEPTTL", "PERSIST"])],
                ["GETEX", key, *self.options([*times, "PERSIST", "GET"])],
                [self.pick(["SETNX", "GETSET", "APPEND"]), key, value],
                self.pick([["SETEX", key, self.time("EX"), value], ["PSETEX", key, self.time("PX"), value]]),
                [self.pick(["MGET", "DEL", "UNLINK", "EXISTS", "TOUCH"]), *some],
                ["MSET", *(word for each in some for word in (each, self.pick(self.VALUES)))],
                [self.pick(["INCRBY", "DECRBY"]), key, number],
                ["INCRBYFLOAT", key, self.pick(self.FLOATS)],
                [self.pick(["GETRANGE", "SUBSTR"]), key, number, self.pick(self.NUMBERS)],
                ["SETRANGE", key, self.pick(self.NUMBERS[:-3]), value],
                [expire, key, self.time(unit), *self.options(["NX", "XX", "GT", "lt", "soon"])],
            ]
        )
        return command[:-1] if self.random.random() < 0.02 else command

    def next_commands(self):
        dice = self.random.random()
        if dice < 0.85:
            return [self.on_keys(self.KEYS)]
        if dice < 0.93:
            keys = [self.pick(self.KEYS)]
            watch = [["WATCH", *keys], self.pick([["GET", *keys], ["SET", *keys, 1], ["UNWATCH"]])]
            inside = [self.pick([["PING"], ["MULTI"], ["NOSUCH", 1], ["UNWATCH"]] + [self.on_keys(keys)] * 20) for _ in range(3)]
            return [*watch[: self.pick([0, 2])], ["MULTI"], *inside, [self.pick(["EXEC"] * 5 + ["DISCARD"])]]
        others = [["DBSIZE"], ["EXEC"], ["DISCARD"], ["PING", "a"], ["PING", 1, 2], ["ECHO", ""], ["SELECT", 0]]
        others += [["SELECT", 99], ["SELECT", "x"], ["SCAN", "x"], ["SCAN", 0, "COUNT", 0], ["FLUSHDB", "now"]]
        others += [["HELLO", 4], ["CLIENT", "SETNAME", "a b"], ["CLIENT", "GETNAME"], ["NOSUCH", "a\r\nb"], ["AUTH", "x"]]
        return [self.pick([self.pick(others), ["KEYS", self.pick(self.PATTERNS)]])]


class AgainstRedis(RingTest):
    def comparable(self, command, reply):
        if command[0] == "KEYS":
            return sorted(reply)
        if command[0] in ("TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME") and isinstance(reply, int) and reply > 0:
            return Approximately(reply, 100_000 if command[0].startswith("P") else 100)
        return type(reply).__name__, reply

    def test_random_commands_get_the_same_replies(self):
        self.form_ring(4, "--vnodes", "4")
        port = next(PORTS)
        server = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "redis-server", "--bind", HOST, "--port", str(port), "--save", ""],
            stdout=subprocess.DEVNULL,
            cwd=self.folder,
        )
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        eventually(lambda: is_listening(port))
        for seed in range(8):
            maker = CommandMaker(seed)
            pair = self.connect(port), self.connect(self.nodes[seed % 4].port)
            for connection in pair:
                connection.pipeline([["HELLO", 2 + seed % 2], ["FLUSHALL"]])
            for _ in range(150):
                commands = [c for _ in range(maker.pick([1, 1, 5, 60])) for c in maker.next_commands()]
                self.compare(seed, commands, *(connection.pipeline(commands) for connection in pair))
            self.assertEqual(scan_all(pair[0], "COUNT", 2), scan_all(pair[1], "COUNT", 2))

    def compare(self, seed, commands, expected, got):
        queued = []
        for index, (command, theirs, ours) in enumerate(zip(commands, expected, got)):
            where = f"seed {seed}, after {commands[max(index - 8, 0) : index + 1]}"
            if command == ["EXEC"] and isinstance(theirs, list) and isinstance(ours, list):
                self.assertEqual(len(theirs), len(ours), where)
                self.compare(seed, queued, theirs, ours)
            else:
                self.assertEqual(self.comparable(command, theirs), self.comparable(command, ours), where)
            if theirs == "QUEUED":
                queued.append(command)
            elif command == ["MULTI"] and theirs == "OK":
                queued = []


class Approximately:
    def __init__(self, number, margin):
        self.number, self.margin = number, margin

    def __eq__(self, other):
        return isinstance(other, Approximately) and abs(self.number - other.number) <= self.margin

    def __repr__(self):
        return f"about {self.number}"


class OurOwn(RingTest):
    def test_conditions_on_values(self):
        self.form_ring(1)
        redis = self.connect()
        for command, reply in [
            ("SET k b IFEQ a", None),
            ("SET k a", "OK"),
            ("SET k b IFEQ x GET", b"a"),
            ("SET k b IFEQ a EX 100", "OK"),
            ("SET k c IFEQ b NX", "ERR syntax error"),
            ("DELIFEQ k a", 0),
            ("DELEX k IFEQ a", 0),
            ("TTL k", 100),
            ("DELEX k IFEQ b", 1),
            ("SET k c", "OK"),
            ("DELIFEQ k c", 1),
            ("DELEX k", 0),
            ("SETRANGE k 16777216 x", "ERR string exceeds maximum allowed size (16 MiB)"),
            ("CLUSTER SLOTS", "ERR This instance has cluster support disabled"),
            ("CONFIG GET append*ly", [b"appendonly", b"yes"]),
            ("COMMAND GETKEYS MSET a 1 b 2", [b"a", b"b"]),
        ]:
            self.assertEqual(redis(*command.split()), reply, command)

    def test_a_transaction_on_two_keys_applies_nothing(self):
        self.form_ring(3)
        redis = self.connect()
        for before, inside in [([], ["SET", "b", 1]), ([], ["MSET", "a", 1, "b", 1]), ([], ["FLUSHALL"]),
                               ([["WATCH", "b"]], ["PING"]), ([["WATCH", "a", "b"]], ["PING"])]:
            replies = redis.pipeline([*before, ["MULTI"], ["SET", "a", 1], inside, ["EXEC"], ["MGET", "a", "b"]])
            self.assertTrue(any("single key" in str(reply) for reply in replies), replies)
            self.assertRegex(replies[-2], "^EXECABORT")
            self.assertEqual(replies[-1], [None, None])

    def test_watch_notices_a_key_that_came_and_went(self):
        self.form_ring(3)
        redis, other = self.connect(), self.connect(self.nodes[1].port)
        for purged in (False, True):
            redis("WATCH", "k")
            other("SET", "k", 1), other("DEL", "k")
            if purged:
                eventually(lambda: not any(node["tombstones"] for node in self.status()["nodes"]))
            self.assertIsNone(redis.pipeline([["MULTI"], ["SET", "k", 2], ["EXEC"]])[-1])

    def test_transactions_and_pipelines_lose_no_increment(self):
        self.form_ring(4)

        def count(redis):
            done = 0
            while done < 40:
                seen = redis.pipeline([["WATCH", "n"], ["GET", "n"]])[1]
                done += redis.pipeline([["MULTI"], ["SET", "n", int(seen or 0) + 1], ["EXEC"]])[-1] is not None
            sums = redis.pipeline([["INCR", "n"]] * 3000)
            ordered.append(sums == sorted(set(sums)))

        ordered = []
        threads = [threading.Thread(target=count, args=[self.connect(node.port)]) for node in self.nodes]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual(ordered, [True] * 4)
        self.assertEqual(self.connect()("GET", "n"), b"12160")

    def test_scan_returns_each_key_once_through_a_join_and_a_crash(self):
        self.form_ring(4)
        keys = sorted(b"key:%d" % i for i in range(20000))
        self.assertEqual(self.connect()("MSET", *(word for key in keys for word in (key, 1))), "OK")
        connections = [self.connect(node.port) for node in self.nodes[:3]]
        cursor, found = connections[0]("SCAN", 0)
        for page in range(1, 10000):
            if page == 20:
                self.join()
            if page == 60:
                self.nodes[3].stop()
            cursor, more = connections[page % 3]("SCAN", cursor)
            found += more
            if cursor == b"0":
                break
        self.assertGreater(page, 60)
        self.assertEqual(sorted(found), keys)
        self.assertEqual(connections[0]("DBSIZE"), len(keys))

    def test_without_a_majority_errors_say_what_happened(self):
        self.form_ring(3, "--peer-timeout", "3s")
        redis = self.connect()
        redis("SET", "old", 1)
        eventually(lambda: all(node["replica_keys"] == 1 for node in self.status()["nodes"]))
        for node in self.nodes[1:]:
            node.process.send_signal(signal.SIGSTOP)
        unknown = redis("SET", "k", 1)
        self.assertIsInstance(unknown, Error)
        self.assertRegex(unknown, "^UNKNOWN ")
        eventually(lambda: self.nodes[0].log.read_text().count("is down") == 2)
        for reply in redis.pipeline([["SET", "other", 1], ["GET", "old"]]):
            self.assertRegex(reply, "^TRYAGAIN ")
        self.assertEqual(redis.pipeline([["READONLY"], ["GET", "old"]]), ["OK", b"1"])

    def test_a_node_without_a_ring_says_so(self):
        self.join()
        self.assertRegex(self.connect()("GET", "k"), "^LOADING .*chord init")
        self.assertIn(b"loading:1", self.connect()("INFO"))

    def test_a_stop_answers_what_it_has_begun(self):
        self.form_ring(3)
        redis, acknowledged = self.connect(self.nodes[1].port), 0
        threading.Timer(0.3, self.nodes[1].process.terminate).start()
        with self.assertRaises((EOFError, ConnectionError)):
            while True:
                reply = redis("INCR", "n")
                acknowledged += isinstance(reply, int)
                self.assertRegex(str(reply), r"^(\d+|TRYAGAIN .*)$")
        self.assertEqual(self.nodes[1].process.wait(60), 0)
        self.assertEqual(int(self.connect()("GET", "n")), acknowledged)


class Ordered(RingTest):
    def test_a_cursor_works_on_any_node(self):
        self.form_ring(3, partitioner="ordered")
        connections = [self.connect(node.port) for node in self.nodes]
        keys = [b"a long prefix that is shared:%04d" % i for i in range(3000)]
        connections[0].pipeline([["SET", key, 1] for key in keys])
        cursor, found = connections[0]("SCAN", 0, "COUNT", 7)
        for page in range(1000):
            self.assertLess(int(cursor), 2**63)
            if cursor != b"0":
                cursor, more = connections[page % 3]("SCAN", cursor, "COUNT", 70)
                found += more
        self.assertEqual(found, keys)
        self.assertEqual(connections[1]("KEYS", keys[120][:-1] + b"?"), keys[120:130])
        self.assertEqual(connections[2]("DBSIZE"), len(keys))
        self.assertRegex(connections[0]("SCAN", 12344), "^ERR invalid cursor")


class Expiry(RingTest):
    def test_expired_keys_go_without_being_read(self):
        self.form_ring(3)
        redis = self.connect()
        redis.pipeline([["SET", i, "x" * 100, *(["PX", 1500] if i % 10 else [])] for i in range(30000)])
        self.nodes[1].stop()
        self.nodes[1].start()
        self.wait()
        eventually(lambda: [(n["replica_keys"], n["tombstones"]) for n in self.status()["nodes"]] == [(3000, 0)] * 3)

    def test_expired_values_free_their_disk_space(self):
        self.form_ring(1)
        redis = self.connect()
        for key in range(200):
            redis("SET", key, random.randbytes(1 << 20), "EX", 3600)
        table = self.folder / str(self.nodes[0].port) / "table"

        def mebibytes():
            return int(subprocess.run(["du", "-sm", table], capture_output=True).stdout.split()[0])

        eventually(lambda: mebibytes() > 120)
        redis.pipeline([["PEXPIRE", key, 100] for key in range(5, 200)])
        eventually(lambda: mebibytes() < 20)
        self.assertEqual([redis("STRLEN", key) for key in range(6)], [1 << 20] * 5 + [0])

    def test_a_clock_that_jumps_an_hour_expires_nothing_early(self):
        self.form_ring(3)
        redis, offset = self.connect(), self.folder / "offset"
        environment = {
            "LD_PRELOAD": "/usr/$LIB/faketime/libfaketimeMT.so.1",
            "FAKETIME_TIMESTAMP_FILE": str(offset),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "PATH": "/usr/bin",
        }
        offset.write_text("+0\n")

        def restart():
            self.nodes[1].stop(signal.SIGTERM)
            self.nodes[1].start(environment)
            self.wait()

        restart()
        for round_, (jump, hours) in enumerate([("+1h", 1), ("+1h", 1), ("-1h", -1)]):
            redis.pipeline([["SET", f"before{round_}:{i}", 1, "EX", 1800] for i in range(100)])
            (self.folder / "next").write_text(jump + "\n")
            (self.folder / "next").replace(offset)
            if round_ == 1:
                restart()
            eventually(lambda: hours in [round(node["clock_skew_ms"] / 3.6e6) for node in self.status()["nodes"]])
            self.assertIn("clock", self.status()["warnings"][0])
            redis.pipeline([["SET", f"after{round_}:{i}", 1, "EX", 1800] for i in range(100)])
            redis.pipeline([["SET", f"short{i}", 1, "PX", 200] for i in range(100)])
            eventually(lambda: redis("DBSIZE") == 200 * (round_ + 1))
            for deadline in redis.pipeline([["EXPIRETIME", key] for key in redis("KEYS", "*")]):
                self.assertAlmostEqual(deadline - time.time(), 1800, delta=600)
