"""`chord backup`, `verify` and `restore`, and the fixtures that every build must open."""

import itertools
import json
import os
import resource
import signal
import socket
import struct
import subprocess
import tarfile

import xxhash
from bulk import MIB, BulkTest, now_ms, numbered
from ring import BUILD, HOST, PORTS, eventually

import format1  # isort: skip

FIRST_LINE = b"ChordKV backup, format 1\n"


def entry(key, value, deadline=0):
    return struct.pack("<IIq", len(key), len(value), deadline) + key + value


def end(keys):
    return 2, struct.pack("<Qqq", keys, 0, 0)


def blocks_of(*bodies):
    """The format as docs/backup.md gives it."""
    check, blocks = xxhash.xxh3_64_intdigest(FIRST_LINE), []
    for kind, body in bodies:
        block = struct.pack("<BI", kind, len(body)) + body
        check = xxhash.xxh3_64_intdigest(block, check)
        blocks.append(block + struct.pack("<Q", check))
    return blocks


class BackupTest(BulkTest):
    def setUp(self):
        super().setUp()
        (self.folder / "backups").mkdir()
        self.file = self.folder / "backups/ring.backup"

    def write_blocks(self, *bodies):
        self.file.write_bytes(FIRST_LINE + b"".join(blocks_of(*bodies)))


class Backup(BackupTest):
    def traced(self, *flags):
        self.trace = self.folder / "trace"
        return ["strace", "-o", str(self.trace), *flags]

    def paused_backup(self):
        """A backup that stops at each write, and has got to the first of its file, partway through its keys."""
        backup = self.spawn("backup", self.file, before=self.traced("-D", "-e", "inject=write:signal=STOP"))
        for stops in itertools.count(1):
            eventually(lambda: self.trace.exists() and self.trace.read_text().count("stopped by SIGSTOP") == stops)
            if "ChordKV backup" in self.trace.read_text():
                return backup
            backup.send_signal(signal.SIGCONT)

    def assert_untouched(self):
        self.assertEqual(os.listdir(self.file.parent), [self.file.name])
        self.assertEqual(self.file.read_bytes(), b"earlier")

    def test_it_restores_into_any_ring_with_deadlines(self):
        contents = numbered(9000) | format1.CONTENTS | {b"k" * 65536: (os.urandom(16 * MIB), now_ms() + 10**9)}
        self.new_ring(3)
        self.load(contents)
        before = now_ms()
        made = self.report("backup", self.file.name, cwd=self.file.parent, umask=0)
        self.assertEqual((made["format"], made["keys"], made["bytes"]), (1, len(contents), self.file.stat().st_size))
        self.assertTrue(before <= made["started_at_ms"] <= made["finished_at_ms"] <= now_ms())
        self.assertEqual(self.file.stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.report("verify", "-", input=self.file.read_bytes()), made)
        for count, partitioner in (1, "ordered"), (2, "slots"), (1, "buckets:16"):
            self.new_ring(count, partitioner)
            self.assertEqual(self.succeed("restore", self.file), b"restored %d keys\n" % len(contents))
            self.assert_holds(contents)

    def test_an_empty_ring(self):
        self.new_ring()
        self.assertEqual(self.report("backup", self.file)["keys"], 0)
        self.assertEqual(self.report("restore", self.file), {"restored": 0, "kept": 0, "expired": 0})

    def test_newer_keys_are_replaced_only_on_request_and_never_by_expired_ones(self):
        self.new_ring()
        self.write_blocks((1, entry(b"lost", b"old") + entry(b"both", b"old") + entry(b"lease", b"old", 5)), end(3))
        newer = {key: (b"new", None) for key in (b"both", b"lease", b"added")}
        self.load(newer)
        self.assertRegex(self.succeed("restore", self.file), b"restored 1 .*\nleft out 1 .*\nkept .* 1 .*--overwrite")
        self.assert_holds(newer | {b"lost": (b"old", None)})
        self.assertEqual(self.report("restore", self.file, "--overwrite"), {"restored": 2, "kept": 0, "expired": 1})
        self.assert_holds(newer | {b"lost": (b"old", None), b"both": (b"old", None)})

    def test_it_survives_writes_and_the_death_of_its_node(self):
        self.new_ring(3)
        steady = numbered(6000, b"x" * 1000)
        self.load(steady)
        redis, counters = self.connect(self.nodes[1].port), [b"counter:%d" % i for i in range(200)]

        def count():
            self.assertEqual(len(set(redis.pipeline([["INCR", key] for key in counters]))), 1)

        count()
        backup = self.paused_backup()
        count()
        self.nodes[0].stop()
        eventually(lambda: backup.send_signal(signal.SIGCONT) or backup.poll() is not None, 200)
        self.assertEqual((backup.communicate(timeout=200)[1], backup.returncode), (b"", 0))
        self.new_ring()
        self.assertEqual(self.report("restore", self.file), {"restored": 6200, "kept": 0, "expired": 0})
        found = self.contents()
        self.assertEqual({found.pop(key)[0] for key in counters}, {b"1", b"2"})
        self.assertTrue(found == steady)

    def test_a_restore_survives_the_death_of_a_node(self):
        contents = numbered(60_000)
        self.write_blocks((1, b"".join(entry(key, value) for key, (value, _) in contents.items())), end(len(contents)))
        self.new_ring(3)
        redis = self.connect()
        restore = self.spawn("restore", self.file, "--json")
        while not any(redis("MGET", *itertools.islice(contents, 20))):
            self.assertIn(restore.poll(), (None, 0))
        self.nodes[1].stop()
        output, errors = restore.communicate(timeout=200)
        self.assertEqual(errors, b"")
        self.assertEqual(json.loads(output), {"restored": len(contents), "kept": 0, "expired": 0})
        self.assert_holds(contents)

    def test_a_backup_that_fails_leaves_the_earlier_file_and_nothing_else(self):
        self.new_ring()
        self.load(numbered(4000, b"x" * 1000))
        self.file.write_bytes(b"earlier")
        for how in signal.SIGKILL, signal.SIGTERM:
            backup = self.paused_backup()
            backup.send_signal(how)
            backup.send_signal(signal.SIGCONT)
            self.assertEqual(backup.wait(60), -how)
            self.trace.unlink()
            self.assert_untouched()
        small = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))
        self.refuse(3, "File too large.*left as it was", "backup", self.file, preexec_fn=small)
        self.assert_untouched()
        self.nodes[0].stop()
        self.patience = "200ms"
        self.refuse(3, "left as it was", "backup", self.file)
        self.assert_untouched()

    def test_without_nameless_files_a_signal_removes_the_draft(self):
        self.new_ring()
        self.file.write_bytes(b"earlier")
        as_on_nfs = self.traced("-D", "-P", str(self.file.parent), "-e", "inject=openat:error=EOPNOTSUPP:when=1")
        self.nodes[0].process.send_signal(signal.SIGSTOP)
        backup = self.spawn("backup", self.file, before=as_on_nfs)
        eventually(lambda: len(os.listdir(self.file.parent)) == 2)
        backup.terminate()
        self.assertEqual(backup.wait(60), -signal.SIGTERM)
        self.assert_untouched()
        self.nodes[0].process.send_signal(signal.SIGCONT)
        self.assertEqual(self.spawn("backup", self.file, before=as_on_nfs).wait(60), 0)
        self.assertEqual(os.listdir(self.file.parent), [self.file.name])
        self.succeed("verify", self.file)

    def test_the_file_is_synced_before_it_is_named_and_then_its_folder(self):
        self.new_ring()
        self.run_program(*self.traced("-y", "-e", "trace=fsync,/^rename"), *self.command("backup", self.file))
        self.assertRegex(self.trace.read_text(), r"fsync\(.*/backups/.*\nrename.*ring.backup.*\nfsync\(\d+<.*/backups>")

    def test_only_a_regular_file_is_replaced(self):
        self.new_ring()
        os.mkfifo(self.folder / "pipe")
        for path in self.folder / "pipe", self.folder, "":
            self.refuse(2, "regular file", "backup", path)
        self.refuse(2, "No such file", "backup", self.folder / "missing/file")
        self.refuse(2, "chord export", "backup", "-")
        self.file.touch()
        (self.folder / "link").symlink_to(self.file)
        self.succeed("backup", self.folder / "link")
        self.succeed("verify", self.file)

    def test_memory_does_not_grow_with_the_data(self):
        def peak_mib(*args):
            return int(self.run_program("time", "-f", "%M", "-o", "/dev/stdout", *self.command(*args)).split()[-1]) >> 10

        self.new_ring()
        value, count = bytes(MIB // 4), 800
        self.write_blocks(*((1, entry(b"%d" % i, value)) for i in range(count)), end(count))
        self.assertLess(peak_mib("restore", self.file), 120)
        self.assertLess(peak_mib("backup", self.file), 120)
        self.assertGreater(self.file.stat().st_size, 200 * MIB)

    def test_progress_on_a_terminal(self):
        self.new_ring()
        self.load(numbered(50))
        self.assertIn("backing up: key 1,", self.on_terminal("backup", self.file))
        self.assertRegex(self.on_terminal("restore", self.file), r"checking: key 1,.*restoring: key 1 of 50 \(2%\)")


class Damage(BackupTest):
    BODIES = [(1, entry(b"a", b"1")), (1, entry(b"b", b"2", format1.YEAR_9000_MS)), (1, entry(b"c", b"")), end(3)]

    def test_any_changed_or_missing_byte_is_found(self):
        whole = FIRST_LINE + b"".join(blocks_of(self.BODIES[1], end(1)))
        self.assertEqual(self.report("verify", "-", input=whole)["keys"], 1)
        for at in range(len(whole)):
            self.refuse(2, "truncated", "verify", "-", input=whole[:at])
            changed = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
            self.refuse(2, "damaged|of format", "verify", "-", input=changed)

    def test_nothing_of_a_damaged_backup_is_written(self):
        self.new_ring()
        a, b, c, last = blocks_of(*self.BODIES)
        foreign = blocks_of((1, entry(b"z", b"1")), *self.BODIES[1:])[1]
        many = blocks_of((1, b"".join(entry(b"%d" % i, b"") for i in range(30_000))), end(30_000))
        cases = {
            "reordered": ([b, a, c, last], "byte 25 fails its checksum"),
            "repeated": ([a, b, b, c, last], "fails its checksum"),
            "missing": ([a, c, last], "fails its checksum"),
            "of another backup": ([a, foreign, c, last], "fails its checksum"),
            "without an end": ([a, b, c], "truncated"),
            "long, without an end": (many[:1], "truncated"),
            "appended block": ([a, b, c, last, last], "goes on after its end"),
            "appended byte": ([a, b, c, last, b"\n"], "goes on after its end"),
            "huge block": ([b"\1\xff\xff\xff\xff"], "impossible size"),
            "wrong count": (blocks_of(self.BODIES[0], end(2)), "doesn't match"),
            "unknown kind": (blocks_of((3, b""), end(0)), "unknown kind"),
            "cut entry": (blocks_of((1, entry(b"a", b"12")[:-1]), end(1)), "malformed entry"),
            "cut head": (blocks_of((1, b"\0"), end(1)), "malformed entry"),
            "long key": (blocks_of((1, entry(bytes(65537), b"")), end(1)), "malformed entry"),
        }
        for name, (blocks, cause) in cases.items():
            with self.subTest(name):
                self.file.write_bytes(FIRST_LINE + b"".join(blocks))
                self.refuse(2, cause + ".*Nothing was restored", "restore", self.file)
        self.write_blocks(*self.BODIES)
        self.refuse(2, "pipe", "restore", "-", input=self.file.read_bytes())
        self.refuse(2, "use `chord restore`", "import", self.file)
        self.refuse(2, "line ends", "verify", "-", input=self.file.read_bytes().replace(b"\n", b"\r\n"))
        self.refuse(2, "not a ChordKV backup.*chord import", "verify", "-", input=b'{"key":"a","value":"b"}\n')
        self.assert_holds({})


class Fixtures(BackupTest):
    def unpack(self):
        with tarfile.open(format1.DATA_DIR) as archive:
            archive.extractall(self.folder)
        # Holds the node's old address without listening, so that nothing else can answer there.
        old_address = self.enterContext(socket.socket())
        old_address.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        old_address.bind((format1.HOST, format1.PORT))
        return self.folder / "data"

    def test_the_data_directory_of_format_1_opens(self):
        node = self.join("--vnodes", "4")
        node.stop()
        node.command[node.command.index("--data-dir") + 1] = self.unpack()
        node.start()
        self.wait()
        self.assert_holds(format1.CONTENTS)
        self.succeed("put", "new", "key")
        self.assertEqual(node.stop(signal.SIGTERM), 0)
        node.start()
        self.assert_holds(format1.CONTENTS | {b"new": (b"key", None)})

    def test_the_backup_of_format_1_restores(self):
        self.new_ring()
        self.succeed("restore", format1.BACKUP)
        self.assert_holds(format1.CONTENTS)

    def test_a_data_directory_of_an_unknown_format_is_refused_by_name(self):
        data = self.unpack()
        (data / "FORMAT").write_text("ChordKV data directory, format 97\n")
        files = lambda: {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
        before = files()
        command = [BUILD / "bin/chordd", "--data-dir", data, "--listen", f"{HOST}:{next(PORTS)}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 3)
        self.assertRegex(done.stderr, "format 97.*reads only.*format 1")
        self.assertTrue(files() == before)

    def test_a_backup_of_an_unknown_format_is_refused_by_name(self):
        self.new_ring()
        self.file.write_bytes(format1.BACKUP.read_bytes().replace(b"format 1\n", b"format 97\n", 1))
        self.refuse(2, "format 97.*reads only format 1", "restore", self.file)
        self.assert_holds({})
