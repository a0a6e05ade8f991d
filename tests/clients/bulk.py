"""What the tests of backups and imports share."""

import base64
import contextlib
import json
import os
import pty
import subprocess
import sys
import time

from ring import BUILD, ROOT, RingTest

sys.path.append(str(ROOT / "tests/fixtures"))
from format1 import to_json_lines  # noqa: E402

MIB = 1 << 20


def now_ms():
    return int(time.time() * 1000)


def numbered(count, value=b"v"):
    return {b"key:%d" % i: (value + b"%d" % i, None) for i in range(count)}


class BulkTest(RingTest):
    patience = "60s"

    def new_ring(self, count=1, partitioner="hash"):
        """From here on, commands go to this one."""
        self.nodes = []
        # On an overloaded machine, the largest values can take a node longer than the default allows.
        self.form_ring(count, "--vnodes", "8", "--peer-timeout", "5s", partitioner=partitioner)

    def command(self, *args):
        node = ["--node", self.nodes[0].address] if self.nodes else []
        return [str(word) for word in (BUILD / "bin/chord", *node, "--timeout", self.patience, *args)]

    def attempt(self, *args, **options):
        return subprocess.run(self.command(*args), capture_output=True, timeout=300, **options)

    def succeed(self, *args, **options):
        done = self.attempt(*args, **options)
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        return done.stdout

    def report(self, *args, **options):
        return json.loads(self.succeed("--json", *args, **options))

    def refuse(self, status, pattern, *args, **options):
        done = self.attempt(*args, **options)
        self.assertEqual((done.returncode, done.stdout), (status, b""), done.stderr)
        self.assertRegex(done.stderr.decode(), pattern)
        return done.stderr.decode()

    def spawn(self, *args, before=()):
        process = self.enterContext(
            subprocess.Popen([*before, *self.command(*args)], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        )
        self.addCleanup(process.kill)
        return process

    def on_terminal(self, *args):
        """What a terminal on standard error is sent."""
        ours, theirs = pty.openpty()
        with subprocess.Popen(self.command(*args), stdout=subprocess.DEVNULL, stderr=theirs) as process:
            os.close(theirs)
            shown = b""
            with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
                while piece := terminal.read(4096):
                    shown += piece
        self.assertEqual(process.returncode, 0, shown)
        self.assertTrue(shown.endswith(b"\r\033[K"), shown)
        return shown.decode()

    def load(self, contents):
        self.succeed("import", "-", input=to_json_lines(contents))

    def contents(self):
        def field(line, name):
            return line[name].encode() if name in line else base64.b64decode(line[name + "_base64"])

        lines = [json.loads(line) for line in self.succeed("export").splitlines()]
        contents = {field(line, "key"): (field(line, "value"), line.get("expires_at_ms")) for line in lines}
        self.assertEqual(len(contents), len(lines))
        return contents

    def assert_holds(self, expected):
        found = self.contents()
        wrong = [key[:50] for key in found.keys() | expected.keys() if found.get(key) != expected.get(key)]
        self.assertEqual(wrong[:10], [])
