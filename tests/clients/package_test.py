"""ChordKV as it is installed, packaged, and built into other projects, all outside the checkout."""

import configparser
import json
import os
import shlex
import shutil
import signal
import subprocess

from ring import BUILD, HOST, PORTS, ROOT, RingTest, eventually, is_listening

PROGRAMS = ["chord", "chord-chaos", "chord-sim", "chordd"]


class Outside(RingTest):
    def run_program(self, *command, **options):
        return super().run_program(*command, **{"cwd": self.folder, **options})

    def start(self, *command, **variables):
        log = self.folder / f"{next(PORTS)}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                cwd=self.folder, stdout=output, stderr=output, env=os.environ | variables,
            )
        self.addCleanup(lambda: (process.kill(), process.wait()))
        return process, log

    def configure_app(self, *options, **variables):
        shutil.copytree(ROOT / "tests/package/app", self.folder / "app")
        self.run_program("cmake", "-G", "Ninja", "-S", "app", "-B", "app/build", *options, env=os.environ | variables)

    def build_and_run_app(self):
        # Without a build type there is no optimization, and the folder's name stays out of ccache's keys.
        build = ["cmake", "--build", "app/build", "--parallel", "1"]
        done = subprocess.run(
            build, cwd=self.folder, env=os.environ | {"CCACHE_BASEDIR": str(self.folder)}, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.form_ring(1)
        self.assertEqual(self.run_program(self.folder / "app/build/app", self.nodes[0].address), "hello from 1 node(s)\n")


class Installed(Outside):
    def setUp(self):
        super().setUp()
        self.run_program("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        self.prefix = (self.folder / "first").rename(self.folder / "moved here")

    def test_find_package(self):
        for file in self.prefix.rglob("*.cmake"):
            self.assertNotIn(str(ROOT), file.read_text())
        self.assertEqual(os.listdir(self.prefix / "include"), ["chordkv"])
        self.configure_app(f"-DCMAKE_PREFIX_PATH={self.prefix}", CMAKE_CXX_COMPILER_LAUNCHER="ccache")
        self.build_and_run_app()

    def test_programs_describe_themselves(self):
        self.assertEqual(sorted(os.listdir(self.prefix / "bin")), PROGRAMS)
        for name in PROGRAMS:
            self.assertRegex(self.run_program(self.prefix / "bin" / name, "--version"), rf"^{name} \d+\.\d+\.\d+\n$")
            self.assertIn(f"Usage: {name} ", self.run_program(self.prefix / "bin" / name, "--help"))
        page = self.run_program(self.prefix / "bin/chord", "put", "--help")
        self.assertRegex(page, r"(?s)--ttl DURATION.*--node A,B")
        typo = subprocess.run([self.prefix / "bin/chord", "gte", "key"], capture_output=True, text=True)
        self.assertEqual(typo.returncode, 2)
        self.assertIn("'gte'", typo.stderr)


class Fetched(Outside):
    def test_only_the_client_is_built_and_the_outer_project_is_left_alone(self):
        repository = self.folder / "chordkv"
        repository.mkdir()
        for part in ["client", "node", "proto", "tests", "tools"]:
            shutil.copytree(ROOT / part, repository / part)
        shutil.copy(ROOT / "CMakeLists.txt", repository)
        git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in [["init", "--initial-branch=main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]]:
            self.run_program(*git, *words)

        self.configure_app(
            f"-DCHORDKV_URL={repository.as_uri()}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            CMAKE_CXX_COMPILER_LAUNCHER="ccache",
        )
        cache = (self.folder / "app/build/CMakeCache.txt").read_text()
        self.assertIn("\nCMAKE_BUILD_TYPE:STRING=\n", cache)
        self.assertIn("\nCMAKE_CXX_FLAGS_RELEASE:STRING=-O3 -DNDEBUG\n", cache)
        self.assertNotRegex(cache, "RocksDB|CLI11|tcmalloc|spdlog|ASIO|UTF8CPP|GRPC_PROTO_DIR|simdjson|prometheus|hiredis")
        units = json.loads((self.folder / "app/build/compile_commands.json").read_text())
        for unit in units:
            self.assertRegex(unit["file"], r"/app\.cc$|-build/(client|node/ring|node/rpc|node/security|proto/chord/v1)/")
        (app,) = [unit["command"] for unit in units if unit["file"].endswith("/app.cc")]
        self.assertNotRegex(app, " -[WO]|NDEBUG|CHORD_")

        self.build_and_run_app()
        self.run_program("cmake", "--install", "app/build", "--prefix", "prefix")
        self.assertEqual([path.name for path in (self.folder / "prefix").rglob("*")], ["bin", "app"])


class Debian(Outside):
    """The packages are unpacked into a folder, and never installed on this machine."""

    def test_packages(self):
        self.run_program(
            "cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder
        )
        (package,) = self.folder.glob("chordkv_*.deb")
        (library,) = self.folder.glob("libchordkv-dev_*.deb")
        self.root = self.folder / "root"
        self.run_program("dpkg-deb", "--raw-extract", package, self.root)
        self.run_program("dpkg-deb", "--extract", library, self.root)
        self.assertRegex(self.run_program("dpkg-deb", "--field", package, "Depends"), "libgrpc.*librocksdb")
        self.assertEqual((self.root / "DEBIAN/conffiles").read_text(), "/etc/chordkv/chordd.conf\n")
        self.configure_app(f"-DCMAKE_PREFIX_PATH={self.root}/usr")

        self.maintain("postinst", "configure")
        self.assertRegex((self.root / "etc/passwd").read_text(), "(?m)^chordkv:.*nologin$")
        self.check_service()
        self.check_tools()
        data = sorted((self.root / "var/lib").rglob("*"))
        for step in [("prerm", "remove"), ("postrm", "remove"), ("postrm", "purge")]:
            self.maintain(*step)
        self.assertIn(self.root / "var/lib/chordkv/FORMAT", data)
        self.assertEqual(sorted((self.root / "var/lib").rglob("*")), data)

    def maintain(self, script, action):
        self.run_program("fakeroot", self.root / "DEBIAN" / script, action, env=os.environ | {"DPKG_ROOT": str(self.root)})

    def check_service(self):
        unit = configparser.ConfigParser()
        unit.read(self.root / "usr/lib/systemd/system/chordd.service")
        service = unit["Service"]
        self.assertIn(f"\ndata-dir = /var/lib/{service['StateDirectory']}\n", (self.root / "etc/chordkv/chordd.conf").read_text())
        command = [f"{self.root}{word}" if word[0] == "/" else word for word in shlex.split(service["ExecStart"])]
        addresses = [f"{HOST}:{next(PORTS)}" for _ in range(3)]

        def start(index, **variables):
            data = f"{self.root}/var/lib/chordkv{index or ''}"
            return self.start(
                *command, CHORDD_DATA_DIR=data, CHORDD_LISTEN=addresses[index], CHORDD_JOIN=",".join(addresses), **variables
            )[0]

        def chord(index, *words):
            return self.run_program(self.root / "usr/bin/chord", "--timeout=200s", "--node", addresses[index], *words)

        nodes = [start(index) for index in range(3)]
        for address in addresses:
            eventually(lambda: is_listening(int(address.split(":")[1])))
        chord(0, "init")
        chord(0, "wait", "--nodes", 3)
        chord(0, "put", "greeting", "hello")
        self.assertEqual(chord(1, "get", "greeting"), "hello")
        chord(2, "leave", "--force")
        self.assertEqual(nodes.pop().wait(60), 0)
        hopeless = {start(2).wait(60), start(2, CHORDD_VNODES="many").wait(60)}
        self.assertEqual(hopeless, {int(status) for status in service["RestartPreventExitStatus"].split()})
        for node in nodes:
            node.terminate()
            self.assertEqual(node.wait(60), 0)

    def check_tools(self):
        # These would stop any chordd that saw them.
        variables = {"CHORDD_CONFIG": str(self.folder / "missing"), "CHORDD_VNODES": "many"}
        port = 24000 + os.getpid() % 1000  # Below the range of outgoing connections, as is its HTTP port.
        local, log = self.start(self.root / "usr/bin/chord", "local", "--nodes=1", f"--port={port}", **variables)
        eventually(lambda: "Ctrl-C" in log.read_text() or local.poll() is not None)
        local.send_signal(signal.SIGINT)
        self.assertEqual(local.wait(60), 0, log.read_text())
        chaos = ["run", "--nodes=3", "--clients=1", "--duration=1s", "--faults=kill"]
        self.run_program(self.root / "usr/bin/chord-chaos", *chaos, env=os.environ | variables)
        self.assertIn("wrong: 0", self.run_program(self.root / "usr/bin/chord-sim", "hops", "--nodes=10"))
