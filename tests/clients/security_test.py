"""TLS, roles and passwords, through `chord`, the openssl command, and other people's clients."""

import contextlib
import http.client
import json
import shutil
import signal
import socket
import ssl
import stat
import subprocess
import time

import grpc
import redis
from ring import BUILD, HOST, PORTS, Connection, RingTest, eventually

PASSWORD = "correct horse battery"
GREETING = b"ChordKV peer protocol 1\n"


def port_of(node):
    return int(node.address.split(":")[1])


class SecureTest(RingTest):
    def setUp(self):
        super().setUp()
        self.certs = self.make_certs("certs", "--app", "app")
        self.password = self.folder / "password"
        self.password.write_text(PASSWORD + "\n")

    def attempt(self, program, *args, **options):
        command = [str(word) for word in (BUILD / "bin" / program, *args)]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)

    def make_certs(self, name, *flags, hosts=HOST):
        self.run_program(BUILD / "bin/chord", "certs", self.folder / name, "--hosts", hosts, *flags)
        return self.folder / name

    def secure_ring(self, count, *flags, **options):
        self.form_ring(count, "--tls-dir", self.certs / "node", "--password-file", self.password, *flags, **options)

    def chord(self, *args):
        return super().chord("--tls-dir", self.certs / "client", *args)

    def chord_as(self, tls_dir, *args):
        return self.attempt("chord", "--node", self.nodes[0].address, *(["--tls-dir", tls_dir] if tls_dir else []), *args)

    def expect(self, done, status, message):
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertRegex(done.stderr, message)

    def await_log(self, node, text):
        try:
            eventually(lambda: text in node.log.read_text(), 30)
        except AssertionError:
            self.fail(f"{text!r} is not in: {node.log.read_text()}")

    def mixed(self, trust, identity):
        """A TLS directory that trusts one folder's CAs, and has another's certificate."""
        folder = shutil.copytree(identity, self.folder / f"mixed-{next(PORTS)}")
        (folder / "ca.crt").write_text("".join((source / "ca.crt").read_text() for source in trust))
        return folder

    def expired(self, name):
        folder = shutil.copytree(self.certs / name, self.folder / f"expired-{name}")
        ca = ["-CA", self.certs / "ca/ca.crt", "-CAkey", self.certs / "ca/ca.key"]
        x509 = ["openssl", "x509", "-copy_extensions", "copy"]
        request = self.run_program(*x509, "-x509toreq", "-in", folder / "tls.crt", "-key", folder / "tls.key")
        self.run_program(*x509, "-req", *ca, "-days", -1, "-out", folder / "tls.crt", input=request)
        return folder

    def handshake(self, port, tls_dir=None, prefix=b""):
        context = ssl.create_default_context(cafile=self.certs / "client/ca.crt")
        context.set_alpn_protocols(["h2"])
        if tls_dir:
            context.load_cert_chain(tls_dir / "tls.crt", tls_dir / "tls.key")
        plain = socket.create_connection((HOST, port), 60)
        plain.sendall(prefix)
        return self.enterContext(context.wrap_socket(plain, server_hostname=HOST))

    def connect(self, port=None):
        connection = Connection.__new__(Connection)
        connection.socket = self.handshake(port or self.nodes[0].port)
        connection.input = connection.socket.makefile("rb")
        self.addCleanup(connection.close)
        return connection

    def redis_options(self):
        return {"ssl": True, "ssl_ca_certs": str(self.certs / "client/ca.crt"), "password": PASSWORD}


class Certs(SecureTest):
    def issue(self, *flags):
        return self.attempt("chord", "certs", self.certs, *flags)

    def describe(self, name):
        return self.run_program("openssl", "x509", "-in", self.certs / name / "tls.crt", "-noout", "-text")

    def test_openssl_accepts_each_for_its_purpose_only(self):
        def verifies(name, purpose):
            files = ["-CAfile", self.certs / name / "ca.crt", self.certs / name / "tls.crt"]
            command = ["openssl", "verify", "-x509_strict", "-purpose", purpose, *files]
            return subprocess.run(command, capture_output=True).returncode == 0

        for name in ("node", "client", "app"):
            self.assertEqual({file.name for file in (self.certs / name).iterdir()}, {"ca.crt", "tls.crt", "tls.key"})
            self.assertEqual((verifies(name, "sslclient"), verifies(name, "sslserver")), (True, name == "node"))
        self.assertEqual([stat.S_IMODE(key.stat().st_mode) for key in self.certs.rglob("*.key")], [0o600] * 4)

    def test_later_runs_keep_the_ca_the_keys_and_the_hosts(self):
        kept = {path: path.read_bytes() for path in self.certs.glob("*/*") if path.name != "tls.crt"}
        self.assertEqual(self.issue("--hosts", "Db.Example,[::1],*.db.example", "--admin", "ops").returncode, 0)
        before = self.describe("node")
        renewed = json.loads(self.issue("--renew", "--days", 5, "--json").stdout)["certificates"]
        roles = {"app": "application", "client": "admin", "node": "node", "ops": "admin"}
        self.assertEqual({entry["name"]: entry["role"] for entry in renewed}, roles)
        self.assertNotEqual(self.describe("node"), before)
        self.assertIn(f"IP Address:{HOST}, DNS:db.example, IP Address:0:0:0:0:0:0:0:1, DNS:*.db.example", self.describe("node"))
        self.assertEqual({path: path.read_bytes() for path in kept}, kept)

    def test_bad_requests_change_nothing(self):
        def contents():
            return {path: path.read_bytes() for path in self.certs.glob("*/*")}

        before = contents()
        for flags, message in [
            ([], "say what to issue"),
            (["--hosts", "a:7400"], "without a port"),
            (["--hosts", "0.0.0.0"], "nobody dials"),
            (["--hosts", "10.0.0.256"], "not a host name"),
            (["--app", "../out"], "a name has"),
            (["--app", "ca"], "a name has"),
            (["--admin", "app"], "has the role application"),
        ]:
            self.expect(self.issue(*flags), 2, message)
        self.assertEqual(contents(), before)
        (self.certs / "ca").rename(self.folder / "away")
        self.expect(self.issue("--hosts", HOST), 2, "there is no CA")
        self.expect(self.attempt("chord", "certs", self.password, "--hosts", HOST), 2, "can't use")


class Refusals(SecureTest):
    def start(self, *flags):
        listen = [] if "--listen" in flags else ["--listen", f"{HOST}:{next(PORTS)}"]
        return self.attempt("chordd", "--data-dir", self.folder / "data", *listen, *flags)

    def test_a_node_refuses_certificates_that_could_not_work(self):
        other = self.make_certs("other", hosts="elsewhere.example")
        wrong_key, cut = (shutil.copytree(self.certs / "node", self.folder / name) for name in ("key", "cut"))
        shutil.copy(other / "node/tls.key", wrong_key)
        (cut / "ca.crt").write_text(((cut / "ca.crt").read_text() * 2)[:-100])
        for tls_dir, message in [
            (self.certs, "such as DIR/node"),
            ("", "needs a path"),
            (self.certs / "client", "a client's certificate"),
            (other / "node", f"names elsewhere.example, but others dial this node as {HOST}"),
            (self.mixed([other / "node"], self.certs / "node"), "no CA in"),
            (wrong_key, "doesn't match"),
            (cut, "cut short"),
            (self.expired("node"), "expired on"),
        ]:
            self.expect(self.start("--tls-dir", tls_dir), 2, message)
        self.assertFalse((self.folder / "data").exists())

    def test_no_port_listens_beyond_loopback_unprotected(self):
        tls, password = ["--tls-dir", self.certs / "node"], ["--password-file", self.password]
        wildcard = f"0.0.0.0:{next(PORTS)}"
        self.expect(self.start("--listen", wildcard, *password), 2, "Add --tls-dir;.*--insecure")
        self.expect(self.start("--listen", wildcard, *tls), 2, "give --advertise")
        self.expect(self.start("--redis-listen", wildcard, *tls), 2, "Add --password-file;")
        self.expect(self.start("--redis-listen", wildcard, *password), 2, "Add --tls-dir;")

    def test_an_unclear_password_file_is_refused(self):
        for content, message in [
            (b"\r\n", "is empty"),
            (b"# ours\nhunter2\n", "several lines"),
            ("hunter2".encode("utf-16"), "UTF-16"),
            (b"hunter2" * 200, "too long"),
        ]:
            self.password.write_bytes(content)
            done = self.start("--password-file", self.password)
            self.expect(done, 2, message)
            self.assertNotIn("hunter2", done.stderr)

    def test_chord_names_a_mismatch_without_waiting_for_its_timeout(self):
        self.secure_ring(1)
        other = self.make_certs("other")
        for tls_dir, status, message in [
            (None, 3, "it uses TLS"),
            (other / "client", 3, "from a CA that is not in ca.crt"),
            (self.mixed([self.certs / "client"], other / "client"), 3, "refuses the certificate|lacks the CA"),
            (self.expired("client"), 2, "expired on"),
            (self.folder / "nowhere", 2, "there is no"),
        ]:
            for command in (["put", "k", "v"], ["status"], ["watch", "k"], ["scan"]):
                self.expect(self.chord_as(tls_dir, "--timeout", "1h", *command), status, message)
        self.assertEqual(self.chord("scan"), "")

    def test_a_certificate_for_another_host_is_refused_by_clients_and_peers(self):
        self.make_certs("certs", "--name", "far", hosts="localhost")
        far = self.join("--tls-dir", self.certs / "far", "--advertise", f"localhost:{next(PORTS)}")
        message = f"names localhost, not {HOST}"
        self.expect(self.chord_as(self.certs / "client", "init"), 3, message)
        self.await_log(self.join("--tls-dir", self.certs / "node"), message)
        self.await_log(far, "refuses the certificate here")

    def test_mismatched_nodes_say_why_and_never_join(self):
        self.secure_ring(1)
        other = self.make_certs("other")
        self.await_log(self.join(), "it uses TLS")
        self.await_log(self.nodes[0], "it doesn't use TLS")
        self.await_log(self.join("--tls-dir", self.mixed([self.certs / "node", other / "node"], other / "node")), "lacks the CA")
        self.await_log(self.nodes[0], "from a CA that is not in ca.crt")
        self.await_log(self.join("--tls-dir", other / "node"), "from a CA that is not in ca.crt")
        self.assertEqual(len(self.status()["nodes"]), 1)

    def test_a_plain_node_tells_those_who_come_with_tls(self):
        plain = self.join()
        self.expect(self.chord_as(self.certs / "client", "get", "k", "--timeout", "1h"), 3, "doesn't use TLS")
        self.await_log(plain, "it uses TLS")
        self.await_log(self.join("--tls-dir", self.certs / "node"), "doesn't use TLS")
        self.assertRaises(ssl.SSLError, self.handshake, plain.port)


class Roles(SecureTest):
    def test_only_a_nodes_certificate_opens_a_peer_link(self):
        self.secure_ring(1)

        def answer(tls_dir):
            link = self.handshake(port_of(self.nodes[0]), tls_dir, b"\xc7")
            try:
                link.sendall(GREETING.replace(b"1", b"9"))
                return link.recv(100)
            except OSError:
                return b""

        for tls_dir in (self.certs / "client", self.certs / "app", self.expired("node"), None):
            self.assertEqual(answer(tls_dir), b"")
        self.await_log(self.nodes[0], "its certificate is not a node's")
        self.assertEqual(answer(self.certs / "node"), GREETING)

    def test_a_node_sends_nothing_to_a_server_without_a_nodes_role(self):
        web = self.folder / "web"
        ca = ["-CA", self.certs / "ca/ca.crt", "-CAkey", self.certs / "ca/ca.key"]
        names = ["-subj", "/CN=web", "-addext", f"subjectAltName=IP:{HOST}"]
        self.run_program("openssl", "req", "-x509", *ca, *names, "-key", self.certs / "app/tls.key", "-out", web)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(web, self.certs / "app/tls.key")
        server = self.enterContext(socket.create_server((HOST, next(PORTS))))
        server.settimeout(60)
        node = self.join("--tls-dir", self.certs / "node", "--join", "%s:%d" % server.getsockname())
        with server.accept()[0] as link:
            link.recv(1)
            self.assertRaises(ssl.SSLError, context.wrap_socket, link, server_side=True)
        self.await_log(node, "its certificate is not a node's")

    def test_an_application_has_the_keys_but_no_admin_actions(self):
        # On an overloaded machine, the largest value can take a node longer than the default allows.
        self.secure_ring(3, "--peer-timeout", "5s")
        app = self.certs / "app"
        bench = ["bench", "--keys", 100, "--duration", "100ms"]
        for command in (["put", "k", "v"], ["watch", "k", "--count", 1], ["export"], ["status"], ["lookup", "k"], bench):
            self.expect(self.chord_as(app, *command), 0, "^")
        for command in (["init"], ["leave", "--force"], ["weight", 2], ["handover", "pause"]):
            self.expect(self.chord_as(app, *command), 3, "permission denied")
        environment = {"CHORD_TLS_DIR": str(app), "CHORD_NODE": self.nodes[2].address}
        self.assertEqual(self.attempt("chord", "get", "k", env=environment).stdout, "v")

        value = "0123456789abcdef" * (1 << 20)
        self.run_program(BUILD / "bin/chord", "put", "large", input=value, env=environment)
        self.chord("leave", "--force")
        self.assertTrue(self.attempt("chord", "get", "large", env=environment).stdout == value)

    def test_grpcio_needs_a_certificate_and_unlisted_calls_are_denied(self):
        self.secure_ring(1)

        def code(method, name):
            files = [self.certs / "app/ca.crt", *(self.certs / name / file for file in ("tls.key", "tls.crt") if name)]
            credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))
            with grpc.secure_channel(self.nodes[0].address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
                return channel.unary_unary(method).future(b"", timeout=60).code().name

        self.assertEqual(code("/chord.v1.KeyValue/Get", ""), "UNAVAILABLE")
        self.assertEqual(code("/chord.v1.KeyValue/Get", "app"), "OK")
        self.assertEqual(code("/grpc.health.v1.Health/Check", "app"), "OK")
        self.assertEqual(code("/chord.v1.Admin/GetReport", "node"), "OK")
        self.assertEqual(code("/chord.v1.Admin/GetRingAndMore", "app"), "PERMISSION_DENIED")
        self.assertEqual(code("/chord.v1.Admin/GetRingAndMore", "client"), "UNIMPLEMENTED")


class Redis(SecureTest):
    def test_clients_work_on_both_ports(self):
        self.secure_ring(3, partitioner="slots")
        tls = ["--tls", "--cacert", self.certs / "client/ca.crt", "-h", HOST, "-p", self.nodes[0].port]
        self.assertIn("NOAUTH", self.run_program("redis-cli", *tls, "get", "k"))
        self.assertEqual(self.run_program("redis-cli", *tls, "-3", "-a", PASSWORD, "set", "k", "v"), "OK\n")
        plain = self.enterContext(redis.Redis(HOST, self.nodes[0].port, **self.redis_options()))
        cluster = self.enterContext(redis.RedisCluster(HOST, self.nodes[0].port, **self.redis_options()))
        for i in range(20):
            cluster.set(f"key:{i}", i)
        self.assertEqual(plain.mget(f"key:{i}" for i in range(20)), [b"%d" % i for i in range(20)])
        self.assertRegex(self.connect(cluster.get_nodes()[0].port)("get", "k"), "^NOAUTH")

        value, connection = bytes(range(256)) * 8192, self.connect()
        replies = connection.pipeline([("auth", PASSWORD), ("set", "big", value), *[("get", "big")] * 12, ("quit",)])
        self.assertTrue(replies == ["OK", "OK", *[value] * 12, "OK"])
        self.assertRaises(EOFError, connection.read)

        unencrypted = Connection(self.nodes[0].port)
        self.addCleanup(unencrypted.close)
        self.assertEqual(unencrypted("ping"), "ERR this port needs TLS")

    def test_nothing_runs_before_the_password(self):
        self.password.write_bytes(b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n\r\n")
        self.secure_ring(1)
        self.chord("put", "k", "v")
        call = self.connect()
        for command in (["get", "k"], ["flushall"], ["ping"], ["multi"], ["nonsense"], ["hello", 3], ["set", "k", "x" * 99999]):
            self.assertRegex(call(*command), "^NOAUTH")
        for command in (["auth", ""], ["auth", PASSWORD[:-1]], ["auth", "root", PASSWORD], ["hello", 3, "auth", "default", "x"]):
            self.assertRegex(call(*command), "^WRONGPASS")
        self.assertRegex(call("get", "k"), "^NOAUTH")
        self.assertEqual(call("hello", 3, "setname", "me", "auth", "default", PASSWORD)[b"proto"], 3)
        self.assertRegex(call("auth", "x"), "^WRONGPASS")
        self.assertEqual((call("get", "k"), call("client", "getname")), (b"v", b"me"))

        guesser = self.connect()
        self.assertEqual(len(set(guesser.pipeline([("auth", i) for i in range(100)]))), 1)
        self.assertRaises(EOFError, guesser.read)

    def test_connections_that_prove_nothing_are_closed(self):
        self.secure_ring(1)
        node, member, stranger = self.nodes[0], self.connect(), self.connect()
        member("auth", PASSWORD)
        stalled = []
        for port, start in [(node.port, b""), (port_of(node), b"\xc7\x16"), (port_of(node), b"\x16")]:
            stalled.append(self.enterContext(socket.create_connection((HOST, port), 60)))
            stalled[-1].sendall(start)
        self.assertEqual([link.recv(1) for link in stalled], [b""] * 3)
        self.assertRaises(EOFError, stranger.read)
        self.assertEqual(member("ping"), "PONG")


class Reloading(SecureTest):
    def presented(self, identity=None):
        node = self.nodes[0]
        ports = [(node.port, b""), (port_of(node), b""), (port_of(node), b"\xc7")]
        return {self.handshake(port, identity or self.certs / "node", prefix).getpeercert(True) for port, prefix in ports}

    def on_disk(self):
        return {ssl.PEM_cert_to_DER_cert((self.certs / "node/tls.crt").read_text())}

    def test_files_are_taken_only_once_they_are_whole(self):
        self.secure_ring(1)
        node, old, live = self.nodes[0], self.on_disk(), self.certs / "node"
        self.make_certs("certs", "--name", "next", "--days", 3)
        new = (self.certs / "next/tls.crt").read_text()
        for text, complaint in [(new[:300], "cut short"), (new, "doesn't match")]:
            (live / "tls.crt").write_text(text)
            self.await_log(node, complaint)
            for _ in range(3):  # For longer than gRPC takes to reload.
                self.assertEqual(self.presented(self.certs / "next"), old)
                time.sleep(0.5)
        shutil.copy(self.certs / "next/tls.key", live)
        self.assertNotEqual(old, self.on_disk())
        eventually(lambda: self.presented() == self.on_disk())
        self.await_log(node, "certificate expires on")

        before = self.connect()
        self.assertEqual(before("auth", PASSWORD), "OK")
        self.password.write_text("")
        self.await_log(node, "is empty")
        self.assertEqual(self.connect()("auth", PASSWORD), "OK")
        self.password.write_text("another")
        self.await_log(node, "reloaded the password")
        self.assertRegex(self.connect()("auth", PASSWORD), "^WRONGPASS")
        self.assertEqual((self.connect()("auth", "another"), before("ping")), ("OK", "PONG"))

    def test_the_ca_is_replaced_under_a_running_ring_and_client(self):
        self.secure_ring(3)
        old = shutil.copytree(self.certs, self.folder / "old")
        new = self.make_certs("new")
        command = [BUILD / "bin/chord", "--node", self.nodes[0].address, "--tls-dir", self.certs / "client"]
        watch = self.enterContext(subprocess.Popen([*command, "--timeout", "60s", "watch", "k"], stdout=subprocess.PIPE, text=True))
        self.addCleanup(watch.kill)
        watch.stdout.readline()

        for trust, identity in [([old, new], old), ([old, new], new), ([new], new)]:
            reloads = [node.log.read_text().count("reloaded") for node in self.nodes]
            for name in ("node", "client"):
                shutil.copytree(self.mixed([ca / name for ca in trust], identity / name), self.certs / name, dirs_exist_ok=True)
            eventually(lambda: all(node.log.read_text().count("reloaded") > n for node, n in zip(self.nodes, reloads)))
            eventually(lambda: self.presented() == self.on_disk())
            self.chord("put", "other", "v")
        retired = self.mixed([new / "client"], old / "client")
        eventually(lambda: self.chord_as(retired, "status").returncode == 3)

        # Each restart makes the other nodes, and the watch, connect again.
        for node in self.nodes:
            node.stop(signal.SIGTERM)
            node.start()
            self.wait()
        self.chord("put", "k", "after")
        self.assertIn("after", watch.stdout.readline())


class Http(SecureTest):
    def test_it_has_tls_and_the_password_but_the_probes_are_open(self):
        port = next(PORTS)
        self.secure_ring(2)
        self.join("--tls-dir", self.certs / "node", "--password-file", self.password, "--http-listen", f"{HOST}:{port}")
        self.wait()

        def get(path, password=None):
            context = ssl.create_default_context(cafile=self.certs / "client/ca.crt")
            with contextlib.closing(http.client.HTTPSConnection(HOST, port, context=context, timeout=60)) as connection:
                connection.request("GET", path, headers={"Authorization": f"Bearer {password}"} if password else {})
                response = connection.getresponse()
                return response.status, response.read()

        eventually(lambda: get("/readyz")[0] == 200)
        for path in ("/", "/metrics", "/api/ring"):
            self.assertEqual([get(path, password)[0] for password in (None, "wrong", PASSWORD)], [401, 401, 200])
        # The node asks the others with its own certificate.
        ring = get("/api/ring", PASSWORD)[1].decode()
        self.assertEqual(ring.count('"state":"up"'), 3, ring[:2000])

        flags = ["--data-dir", self.folder / "open", "--listen", f"{HOST}:{next(PORTS)}", "--tls-dir", self.certs / "node"]
        self.expect(self.attempt("chordd", *flags, "--http-listen", f"0.0.0.0:{next(PORTS)}"), 2, "--http-listen.*--password-file")


class Logs(SecureTest):
    def test_logs_hold_no_keys_values_or_secrets(self):
        self.secure_ring(3, partitioner="ordered")
        self.chord("put", "hush-key", "hush-value")
        self.chord_as(self.certs / "app", "incr", "hush-key")
        commands = [("auth", "hush-guess"), ("auth", PASSWORD), ("set", "hush-2", "hush-3"), ("hush-command", "hush-4")]
        self.connect().pipeline(commands)
        self.nodes[2].stop()
        self.await_log(self.nodes[0], "is down")
        self.nodes[2].start()
        self.wait()
        plain = self.join()
        for node in (self.nodes[1], plain):
            for port in (node.port, port_of(node)):
                with socket.create_connection((HOST, port), 60) as link:
                    link.sendall(b"CONFIG SET hush-5 hush-password\r\n")
                    link.recv(100)
        key = (self.certs / "node/tls.key").read_text()
        (self.certs / "node/tls.crt").write_text(key)
        self.password.write_text("hush-6\nhush-7")
        for node in self.nodes[:3]:
            self.await_log(node, "holds no certificate")
            self.await_log(node, "several lines")
        self.await_log(plain, "not a ChordKV node")
        for node in self.nodes:
            node.stop(signal.SIGTERM)
        files = [*self.folder.glob("*.log"), *self.folder.rglob("LOG*")]
        logs = "".join(file.read_text() for file in files).lower()
        self.assertIn("wrong password", logs)
        for secret in ("hush", b"hush".hex(), PASSWORD, "private key-", *key.splitlines()[1:-1]):
            self.assertNotIn(secret.lower(), logs)
