"""chordd's flags from a config file and from the environment."""

import json
import os
import re
import subprocess

from ring import BUILD, HOST, PORTS, RingTest, eventually, is_listening


class Settings(RingTest):
    def command(self, text, flags, variables):
        config = self.folder / "chordd.conf"
        config.write_bytes(text if isinstance(text, bytes) else text.encode())
        command = ["setpriv", "--pdeathsig", "KILL", BUILD / "bin/chordd", *flags]
        environment = os.environ | {"CHORDD_CONFIG": config.name} | variables
        return {"args": command, "cwd": self.folder, "env": environment, "stderr": subprocess.PIPE, "text": True}

    def refusal(self, text, *flags, **variables):
        done = subprocess.run(**self.command(text, flags, variables), timeout=60)
        self.assertEqual(done.returncode, 2, done.stderr)
        return done.stderr

    def outcome(self, text, *flags, **variables):
        """The zone and the number of tokens of a node with these settings."""
        port = next(PORTS)
        text = text.replace("ADDRESS", f"{HOST}:{port}").replace("DIR", f"data {port}#1")
        with subprocess.Popen(**self.command(text, flags, variables)) as node:
            try:
                eventually(lambda: is_listening(port) or node.poll() is not None)
                if node.poll() is not None:
                    self.fail(node.stderr.read())
                chord = [BUILD / "bin/chord", "--timeout=60s", "--node", f"{HOST}:{port}"]
                self.run_program(*chord, "init")
                self.run_program(*chord, "wait")
                (status,) = json.loads(self.run_program(*chord, "status", "--json"))["nodes"]
            finally:
                node.kill()
        self.assertTrue((self.folder / f"data {port}#1/FORMAT").exists())
        return status["zone"], status["tokens"]

    CLEAN = "data-dir = DIR\nlisten = ADDRESS\nzone = rack 1\ntokens = 5,14,30\n"

    def test_files_as_people_save_them(self):
        for text in [
            self.CLEAN,
            "\ufeff" + self.CLEAN.replace("\n", "\r\n"),
            self.CLEAN.replace("\n", "\r"),
            "\n \t\n# a = b\n; c\n" + self.CLEAN.replace("\n", " \t\n\n  ").rstrip(),
            "Data_Dir='DIR' # here\n--listen\t=\tADDRESS ; there\nZONE=\"rack 1\"\ntokens = 5, 14 ,30,\n",
        ]:
            with self.subTest(text):
                self.assertEqual(self.outcome(text), ("rack 1", 3))

    def test_a_flag_beats_a_variable_which_beats_the_file(self):
        self.assertEqual(self.outcome(self.CLEAN, CHORDD_TOKENS="1,2\r", CHORDD_ZONE=""), ("rack 1", 2))
        self.assertEqual(self.outcome(self.CLEAN, "--tokens=7", CHORDD_TOKENS="1,2", CHORDD_ZONE="b"), ("b", 1))
        self.assertEqual(self.outcome(self.CLEAN, "--config", "chordd.conf", CHORDD_CONFIG="missing"), ("rack 1", 3))

    def test_a_switch_can_be_turned_off(self):
        text = self.CLEAN + "redis-redirect = true\n"
        self.assertRegex(self.refusal(text.replace("ADDRESS", f"{HOST}:1")), "requires --redis-listen.*chordd.conf:5")
        self.assertEqual(self.outcome(text, CHORDD_REDIS_REDIRECT="false"), ("rack 1", 3))

    def test_the_variables_of_a_kubernetes_service_are_no_settings(self):
        links = {"CHORDD_PORT": "tcp://127.0.0.1:7400", "CHORDD_SERVICE_HOST": "127.0.0.1", "CHORDD_PORT_7400_TCP_PORT": "7400"}
        self.assertEqual(self.outcome(self.CLEAN, **links), ("rack 1", 3))

    def test_a_bad_line_is_named_with_its_cause(self):
        for line, cause in [
            (b"lisen = a:1", "no setting named 'lisen'"),
            (b"help = true", "no setting named 'help'"),
            (b"config = other", "can't name another"),
            (b"data_dir = other", "already set on line 1"),
            (b"vnodes = 0", "vnodes can't be '0'.*range"),
            (b"cache-size = lots", "cache-size can't be 'lots'"),
            (b"repair-after = 60", "needs a duration"),
            (b"join = ,", "list is empty"),
            (b"insecure = maybe", "true or false"),
            (b"zone =", "has no value"),
            (b"zone = # none", "has no value"),
            (b"zone a", "expected NAME = VALUE"),
            (b"zone: a", "expected NAME = VALUE"),
            (b"[chordd]", "no .sections."),
            (b'zone = "a', "not closed"),
            (b'zone = "a" b', "after the closing quote"),
            (b"zone = ~/a", "not expanded"),
            (b"zone = caf\xe9", "not UTF-8"),
            ("zone =\u00a0a".encode(), "no-break space"),
            ("zone = \u201ca\u201d".encode(), "curly quote"),
        ]:
            with self.subTest(line):
                self.assertRegex(self.refusal(b"data-dir = data\r\n\r\n" + line), "chordd.conf:3: .*" + cause)
        self.assertEqual(os.listdir(self.folder), ["chordd.conf"])

    def test_a_refusal_that_concerns_several_flags_says_where_they_were_set(self):
        self.assertIn("--weight is from chordd.conf:2", self.refusal("data-dir = data\nweight = -1\n"))
        message = self.refusal("data-dir = data\ntokens = 5\n", CHORDD_VNODES="4")
        self.assertRegex(message, "excludes.*--tokens is from chordd.conf:2.*--vnodes is from CHORDD_VNODES")

    def test_a_bad_file_is_named_with_its_cause(self):
        for encoding in ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]:
            self.assertRegex(self.refusal("# settings\ndata-dir = data\n".encode(encoding)), "chordd.conf:1: .*UTF-16")
        self.assertRegex(self.refusal("", "--config", "missing"), "missing: .*No such file")
        self.assertRegex(self.refusal("", "--config", self.folder), "Is a directory")
        self.assertRegex(self.refusal("", "--config", "/dev/zero"), "1 MiB at most")
        self.assertRegex(self.refusal(""), "--data-dir is required")

    def test_a_bad_variable_is_refused_even_if_a_flag_overrides_it(self):
        self.assertRegex(self.refusal("data-dir = data", "--vnodes=4", CHORDD_VNODES="many"), "CHORDD_VNODES: .*'many'")
        self.assertRegex(self.refusal("data-dir = data", CHORDD_LISEN="a:1"), "CHORDD_LISEN: there is no setting")
        self.assertRegex(self.refusal("data-dir = data", CHORDD_TLS_DIR=""), "CHORDD_TLS_DIR: needs a path")

    def test_every_flag_is_a_setting(self):
        page = self.run_program(BUILD / "bin/chordd", "--help", env=os.environ | {"CHORDD_VNODES": "many"})
        names = set(re.findall(r"(?m)^  --([a-z-]+)", page)) - {"config", "version"}
        self.assertLessEqual({"data-dir", "insecure", "redis-cluster-port"}, names)
        for name in names:
            # The node never starts: if 1 will do for the flag, the line after it is refused.
            self.assertRegex(self.refusal(f"{name} = 1\nlast = 1"), f":1: {name} can't be '1'|:2: .*'last'")

    def test_chord_refuses_a_bad_variable(self):
        # `plan` contacts no node.
        done = subprocess.run([BUILD / "bin/chord", "plan"], env=os.environ | {"CHORD_NODE": "nonsense"}, capture_output=True)
        self.assertEqual(done.returncode, 2)
        self.assertIn(b"nonsense", done.stderr)
