"""Other people's clients, with their default options, through a join and a crash."""

import base64
import json
import shutil
import subprocess
import sys
import unittest

import redis
from ring import BUILD, HOST, ROOT, RingTest, eventually

CONDA_PYTHON = BUILD / "conda/bin/python"  # With the current redis-py, if tools/test.sh could get it.


class Client:
    def __init__(self, program, port, cluster):
        command = [*program, HOST, str(port), "cluster" if cluster else "plain"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def round(self, number):
        print(number, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.kill()
        self.process.communicate()


class Scenario:
    partitioner, flags, cluster = "hash", [], False

    def cli(self, *args):
        mode = ["-c"] if self.cluster else []
        return self.run_program("redis-cli", "-e", "-h", HOST, "-p", self.nodes[0].port, *mode, *args).strip()

    def benchmark(self):
        mode = ["--cluster"] if self.cluster else []
        where = ["-h", HOST, "-p", self.nodes[0].port]
        output = self.run_program("redis-benchmark", *where, *mode, "-n", 2000, "-t", "ping,set,get,incr,mset", "--csv")
        self.assertEqual(output.count('"\n'), 7, output)
        self.assertNotIn("WARN", output)

    def test_clients_carry_on_through_a_join_and_a_crash(self):
        self.form_ring(4, *self.flags, partitioner=self.partitioner)
        programs = [["node", BUILD / "tests/node/rounds.mjs", library] for library in ("ioredis", "node-redis")]
        programs += [[CONDA_PYTHON, "-B", "rounds.py"]] if CONDA_PYTHON.exists() else []
        programs += [[sys.executable, "-B", "rounds.py"]]
        clients = [Client(program, self.nodes[0].port, self.cluster) for program in programs]
        for client in clients:
            self.addCleanup(client.close)

        def everyone(number):
            for client in clients:
                self.assertEqual(client.round(number), number)
            for i in range(10):
                self.assertEqual(self.cli("set", f"cli:{i}", number), "OK")
                self.assertEqual(self.cli("get", f"cli:{i}"), str(number))
            self.benchmark()

        everyone(1)
        self.join(*self.flags)
        self.wait()
        everyone(2)
        if self.cluster:
            clients.pop()  # Debian's redis-py 4.3 raises "cannot pickle" when its first node dies.
        self.nodes[2].stop()
        eventually(lambda: all("is down" in node.log.read_text() for node in self.nodes if node is not self.nodes[2]))
        everyone(3)


class Plain(Scenario, RingTest):
    pass


class PlainOnSlots(Scenario, RingTest):
    partitioner = "slots"


class ClusterOnSecondPort(Scenario, RingTest):
    partitioner, cluster = "slots", True


class ClusterRedirecting(Scenario, RingTest):
    partitioner, flags, cluster = "slots", ["--redis-redirect"], True


class Topology(RingTest):
    def test_each_key_is_counted_once_by_either_kind_of_client(self):
        self.form_ring(4, partitioner="slots")
        plain = self.connect()
        plain.pipeline([["SET", i, i] for i in range(2000)])
        cluster = redis.RedisCluster(host=HOST, port=self.nodes[0].port)
        self.addCleanup(cluster.close)
        self.assertEqual(cluster.dbsize(target_nodes=cluster.PRIMARIES), 2000)
        self.assertEqual(len(cluster.keys(target_nodes=cluster.PRIMARIES)), 2000)
        self.assertEqual((plain("DBSIZE"), len(plain("KEYS", "*"))), (2000, 2000))
        led = {node["keys"] for node in self.status()["nodes"]}
        self.assertEqual({cluster.dbsize(target_nodes=node) for node in cluster.get_primaries()}, led)
        cluster.flushall()
        self.assertEqual(plain("DBSIZE"), 0)

    def test_slots_shards_nodes_and_moved_agree(self):
        self.form_ring(3, "--redis-redirect", partitioner="slots")
        first = self.connect()
        ranges = [(low, high, master[1]) for low, high, master in first("CLUSTER", "SLOTS")]
        self.assertEqual([slot for low, high, _ in ranges for slot in range(low, high + 1)], list(range(16384)))
        self.assertEqual(first("CLUSTER", "KEYSLOT", "foo{hash_tag}"), 2515)
        self.assertIn(b"cluster_known_nodes:3", first("CLUSTER", "INFO"))
        self.assertEqual(first("CLUSTER", "NODES").count(b"myself,master"), 1)
        first("HELLO", 3)
        shards = [
            (*shard[b"slots"][i : i + 2], shard[b"nodes"][0][b"port"])
            for shard in first("CLUSTER", "SHARDS")
            for i in range(0, len(shard[b"slots"]), 2)
        ]
        self.assertEqual(sorted(shards), ranges)
        master = next(port for low, high, port in ranges if low <= 11058 <= high)
        owner = json.loads(self.chord("lookup", "somekey", "--json"))["owner"]["address"]
        for node in self.nodes:
            self.assertEqual(node.address == owner, node.port == master)
            reply = self.connect(node.port)("SET", "somekey", 1)
            self.assertEqual(reply, "OK" if node.port == master else f"MOVED 11058 {HOST}:{master}")
            self.assertEqual(self.connect(node.port)("MSET", "a", 1, "b", 2), "OK")


class Grpc(RingTest):
    def test_the_python_example_works(self):
        self.form_ring(3)
        plugin = f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}"
        outputs = [f"--python_out={self.folder}", f"--grpc_out={self.folder}"]
        self.run_program("protoc", "-I", ROOT / "proto", plugin, *outputs, "chord/v1/kv.proto")
        example = ROOT / "docs/examples/client.py"
        output = self.run_program(sys.executable, example, self.nodes[1].address, env={"PYTHONPATH": self.folder})
        self.assertEqual(
            output.splitlines(),
            ["hello", "visits: 1", "lock taken", "lock is busy", "lock released", "keys: greeting visits"],
        )

    @unittest.skipUnless(shutil.which("grpcurl"), "grpcurl is not on the PATH")
    def test_grpcurl_works(self):
        self.form_ring(3)

        def call(method, **fields):
            request = json.dumps({"key": base64.b64encode(b"n").decode(), **fields})
            address = self.nodes[1].address
            return json.loads(self.run_program("grpcurl", "-plaintext", "-d", request, address, f"chord.v1.KeyValue/{method}"))

        self.assertTrue(call("Put", value=base64.b64encode(b"40").decode(), ttl_ms=600_000)["applied"])
        self.assertEqual(call("Increment", by=2)["value"], "42")
        self.assertEqual(call("Get", stale=True)["value"], base64.b64encode(b"42").decode())
        self.assertTrue(call("Delete", if_value=base64.b64encode(b"42").decode())["deleted"])
