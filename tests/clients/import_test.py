"""`chord import` of files, and of real Redis servers and clusters."""

import json
import os
import signal
import subprocess
import threading

from bulk import MIB, BulkTest, now_ms, numbered
from ring import HOST, PORTS, Error, eventually, is_listening

SECRET = "open sesame"
CLEAN = {name: value for name, value in os.environ.items() if name != "REDISCLI_AUTH"}


class Files(BulkTest):
    def setUp(self):
        super().setUp()
        self.new_ring()
        self.file = self.folder / "keys.jsonl"

    def test_a_file_as_people_save_it(self):
        self.file.write_bytes(
            '\ufeff{"key":"a","value":"é\\u00e9\\ud83d\\ude00\\"\\u0000"}\r\n\r\n \t\r\n'
            ' {"id": 123456789012345678901234567890, "tags": [{"key": 1}], "value": "", "key": "b",'
            ' "expires_at_ms": 9e12} '.encode()
        )
        self.assertEqual(self.succeed("import", self.file), b"imported 2 entries\n")
        self.assert_holds({b"a": ('éé😀"\0'.encode(), None), b"b": (b"", 9 * 10**12)})

    def test_a_bad_line_is_named_and_nothing_is_written(self):
        good = b'{"key":"a","value":"1"}'
        cases = {
            good + good: "invalid JSON",
            good + b",": "invalid JSON",
            good + b"}": "invalid JSON",
            good[:-1]: "invalid JSON",
            good[:-1] + b",}": "invalid JSON",
            good[:-1] + b',"more":[}': "invalid JSON",
            good.replace(b",", b" "): "invalid JSON",
            b"key,value": "invalid JSON",
            b"# note": "invalid JSON near byte 1, at `# note`",
            good[:-1] + b',"expires_at_ms":NaN}': "near byte 40, at `NaN}`",
            good + b"\r" + good: "bare CR",
            b"[" + good + b"]": "not array",
            b'{"key":"a\tb","value":""}': "a tab",
            b'{"key":"C:\\dir","value":""}': "bad escape",
            b'{"key":"\\ud800","value":""}': "bad escape",
            b'{"key":"\\udc00","value":""}': "bad escape",
            b'{"key":"a","key":"b","value":""}': "exactly one",
            good[:-1] + b',"expires_at_ms":1e999}': "out of range",
            good[:-1] + b',"expires_at_ms":nope}': "invalid JSON|milliseconds",
            good.decode().encode("utf-16"): "not UTF-8",
        }
        for line, cause in cases.items():
            with self.subTest(line):
                self.file.write_bytes((good + b"\n") * 9000 + b"\n" + line + b"\n")
                self.refuse(2, f"line 9002: .*({cause}).*Nothing was imported", "import", self.file)
        self.assert_holds({})

    def test_the_last_value_of_a_key_wins_across_batches(self):
        self.join("--vnodes", "8")
        self.wait()
        lines = [json.dumps({"key": str(i % 5000), "value": str(i)}) for i in range(40_000)]
        self.assertEqual(self.report("import", "-", input="\n".join(lines).encode()), {"imported": 40_000})
        self.assert_holds({b"%d" % i: (b"%d" % (35_000 + i), None) for i in range(5000)})

    def test_a_pipe_says_how_far_it_got(self):
        lines = "".join(json.dumps({"key": str(i), "value": ""}) + "\n" for i in range(10_000)) + "oops\n"
        message = self.refuse(2, "line 10001: .*The first [1-9]", "import", "-", input=lines.encode())
        imported = int(message.split("The first ")[1].split()[0])
        self.assert_holds({b"%d" % i: (b"", None) for i in range(imported)})

    def test_progress_on_a_terminal(self):
        self.load(numbered(50))
        self.file.write_bytes(self.succeed("export"))
        self.assertIn("exporting: key 1,", self.on_terminal("export"))
        self.assertRegex(self.on_terminal("import", self.file), r"checking: key 1,.*importing: key 1 of 50 \(2%\)")


class RedisTest(BulkTest):
    def setUp(self):
        super().setUp()
        self.new_ring()

    def start_redis(self, *flags):
        port = next(PORTS)
        command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", "", "--protected-mode", "no", *flags]
        (self.folder / f"redis-{port}").mkdir()
        server = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command], stdout=subprocess.DEVNULL, cwd=self.folder / f"redis-{port}"
        )
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        eventually(lambda: is_listening(port))
        redis = self.connect(port)
        redis.process, redis.port, redis.url = server, port, f"redis://{HOST}:{port}"
        return redis

    def fill(self, redis, contents):
        replies = redis.pipeline([["SET", key, value] for key, (value, _) in contents.items()])
        return {key for key, reply in zip(contents, replies) if reply == "OK"}


class FromRedis(RedisTest):
    def test_strings_come_with_their_deadlines_and_the_rest_is_reported(self):
        redis = self.start_redis()
        contents = numbered(5000) | {b"": (b"", None), b"\0\xff\r\n %s": (bytes(range(256)), None)}
        contents[b"k" * 65536] = (os.urandom(16 * MIB), None)
        self.fill(redis, contents)
        deadline = now_ms() + 10**8
        redis.pipeline(
            [["SET", "lease", "x", "PXAT", deadline], ["SET", "forever", "x", "PXAT", 2**62], ["RPUSH", b"\x1b[2J\xff", 1]]
            + [["HSET", f"hash:{i}", "a", "b"] for i in range(5)]
            + [["SET", "k" * 65537, ""], ["SETRANGE", "huge", 16 * MIB, "x"], ["SELECT", 3], ["SET", "third", "3"]]
        )
        started = now_ms()
        report = self.report("import", redis.url)
        took = now_ms() - started
        hashes = report["left_behind"]["types"].pop("hash")
        self.assertEqual((hashes["count"], [example["key"][:5] for example in hashes["examples"]]), (5, ["hash:"] * 3))
        left_behind = {
            "types": {"list": {"count": 1, "examples": [{"key_base64": "G1sySv8="}]}},
            "oversized_keys": {"count": 1, "examples": [{"key": "k" * 100 + "..."}]},
            "oversized_values": {"count": 1, "examples": [{"key": "huge"}]},
            "databases": {"3": 1},
        }
        self.assertEqual(report, {"imported": len(contents) + 2, "servers": 1, "left_behind": left_behind})
        found = self.contents()
        self.assertTrue(deadline - took - 2 <= found.pop(b"lease")[1] <= deadline + 2)
        self.assertEqual(found.pop(b"forever"), (b"x", 253_402_300_799_999))
        self.assertTrue(found == contents)

        text = self.succeed("import", redis.url + "/0").decode()
        for line in "5 of type hash, such as hash:", r'1 of type list: "\x1b[2J\xff"', "16 MiB: huge", "1 in database 3":
            self.assertIn(line, text)
        self.assertRegex(self.succeed("import", redis.url + "/3"), b"^imported 1 entries\nleft behind:\n.* database 0")
        self.assertEqual(self.succeed("get", "third"), b"3")
        self.assertIn("importing: key 1 of 1 ", self.on_terminal("import", redis.url + "/3"))

    def test_a_value_comes_with_its_own_deadline_under_writes(self):
        redis, done = self.start_redis(), threading.Event()
        keys = [b"%d" % i for i in range(500)]
        rounds = [[["SET", key, "lasting"] for key in keys], [["SET", key, "passing", "EX", 9999] for key in keys]]
        redis.pipeline(rounds[0])

        def flip():
            while not done.is_set():
                rounds.reverse()
                redis.pipeline(rounds[0])

        writer = threading.Thread(target=flip)
        writer.start()
        self.addCleanup(writer.join)
        self.addCleanup(done.set)
        for _ in range(5):
            self.succeed("import", redis.url)
            found = self.contents()
            self.assertEqual(len(found), len(keys))
            self.assertEqual([key for key, (value, at) in found.items() if (value == b"lasting") != (at is None)], [])

    def test_passwords(self):
        redis = self.start_redis("--requirepass", SECRET)
        rights = "~* +scan +strlen +mget +pttl +type +multi +exec +info +select +cluster|nodes".split()
        redis.pipeline([["AUTH", SECRET], ["SET", "a", "1"], ["ACL", "SETUSER", "reader", "on", ">" + SECRET * 2, *rights]])
        as_reader = redis.url.replace("//", "//reader@")
        file = self.folder / "password"
        file.write_bytes(f"\ufeff{SECRET * 2}\r\n".encode())
        known = CLEAN | {"REDISCLI_AUTH": SECRET}
        without_auth = self.start_redis("--rename-command", "AUTH", "")
        messages = [
            self.refuse(3, "needs a password", "import", redis.url, env=CLEAN),
            self.refuse(3, "refused the user or the password", "import", as_reader, env=known),
            self.refuse(3, "refused the user or the password", "import", without_auth.url, env=known),
            self.refuse(3, "refused the user", "import", redis.url.replace("//", f"//{SECRET}@"), env=CLEAN),
            self.refuse(2, "password in the URL", "import", redis.url.replace("//", f"//:{SECRET}@")),
            self.refuse(2, "not supported", "import", redis.url.replace("://", f"s://:{SECRET}@")),
            self.refuse(2, "must be redis://", "import", f"{redis.url}?password={SECRET}"),
        ]
        self.assertNotIn("sesame", "".join(messages))
        self.assert_holds({})
        self.assertEqual(self.succeed("import", redis.url, env=known), b"imported 1 entries\nleft nothing behind\n")
        self.assertEqual(self.report("import", as_reader, "--password-file", file, env=known)["imported"], 1)
        self.assertEqual(self.report("import", self.start_redis().url, env=known)["imported"], 0)
        redis("ACL", "SETUSER", "reader", "resetkeys")
        self.refuse(3, "NOPERM", "import", as_reader, "--password-file", file)

    def test_a_server_that_cannot_be_read(self):
        redis = self.start_redis()
        self.refuse(3, "out of range", "import", redis.url + "/99")
        self.refuse(2, "must be redis://", "import", redis.url + "/first")
        self.refuse(2, "must be redis://", "import", f"redis://{HOST}:70000")
        redis.process.send_signal(signal.SIGSTOP)
        self.patience = "300ms"
        self.refuse(3, "doesn't answer. Nothing was imported", "import", redis.url)
        redis.process.kill()
        redis.process.wait()
        self.refuse(3, "can't be reached", "import", redis.url)


class FromRedisCluster(RedisTest):
    def setUp(self):
        super().setUp()
        self.masters = [self.start_member() for _ in range(3)]
        for epoch, (master, slots) in enumerate(zip(self.masters, ((0, 0), (1, 8000), (8001, 16383))), 1):
            master.pipeline([["CLUSTER", "SET-CONFIG-EPOCH", epoch], ["CLUSTER", "ADDSLOTSRANGE", *slots]])
        self.replica = self.start_member()
        members = [*self.masters, self.replica]
        for member in members:
            for other in members[: members.index(member)]:
                member("CLUSTER", "MEET", HOST, other.port, other.bus_port)
        eventually(lambda: all(b"cluster_state:ok" in member("CLUSTER", "INFO") for member in members))
        self.assertEqual(self.replica("CLUSTER", "REPLICATE", self.masters[1].id), "OK")
        # The empty key is in slot 0.
        self.expected = numbered(3000) | {b"": (b"slot 0", None)}
        self.assertEqual(sum(len(self.fill(master, self.expected)) for master in self.masters), len(self.expected))

    def start_member(self):
        bus_port = next(PORTS)
        member = self.start_redis(
            *("--cluster-enabled", "yes", "--cluster-port", str(bus_port), "--cluster-announce-ip", HOST),
            *("--cluster-allow-replica-migration", "no"),
        )
        member.bus_port, member.id = bus_port, member("CLUSTER", "MYID")
        return member

    def test_every_master_is_read_whichever_member_is_named(self):
        for master in self.masters:
            master.pipeline([["SADD", f"set:{i}", "x"] for i in range(10)])
        for member in self.replica, self.masters[2]:
            report = self.report("import", member.url)
            self.assertEqual((report["imported"], report["servers"]), (len(self.expected), 3))
            self.assertEqual(report["left_behind"]["types"]["set"]["count"], 10)
            self.assert_holds(self.expected)

    def test_it_is_never_read_in_part(self):
        first, second, third = self.masters
        second("CLUSTER", "SETSLOT", 5, "MIGRATING", third.id)
        self.refuse(3, "moving a slot.*Nothing was imported", "import", first.url)
        second.pipeline([["CLUSTER", "SETSLOT", 5, "STABLE"], ["CLUSTER", "DELSLOTS", 5]])
        self.refuse(3, "only 16383 of the 16384 slots", "import", first.url)
        third.process.kill()
        third.process.wait()
        self.refuse(3, f"can't be read whole.*{third.port} can't be reached", "import", first.url)
        self.assert_holds({})

    def test_a_slot_that_moves_meanwhile_fails_the_import(self):
        first, second, third = self.masters
        empty = next(slot for slot in range(1, 8000) if second("CLUSTER", "COUNTKEYSINSLOT", slot) == 0)
        # The import can't finish while the ring is stopped: there is more than it keeps in flight.
        self.assertEqual(len(self.fill(first, {b"{3560}%d" % i: (bytes(MIB), None) for i in range(20)})), 20)
        self.nodes[0].process.send_signal(signal.SIGSTOP)
        importing = self.spawn("import", first.url)
        eventually(lambda: b"cmdstat_scan" in first("INFO", "commandstats"))
        for master in third, second, first:
            self.assertNotIsInstance(master("CLUSTER", "SETSLOT", empty, "NODE", third.id), Error)
        self.nodes[0].process.send_signal(signal.SIGCONT)
        self.assertIn(b"changed masters while it was read", importing.communicate(timeout=200)[1])
        self.assertEqual(importing.returncode, 4)
