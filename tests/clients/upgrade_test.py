"""Restarting and moving nodes, as an operator's scripts do."""

import json
import os
import signal
import subprocess

from http_ring import HttpRingTest, fetch
from ring import BUILD, HOST, PORTS, eventually, is_listening


def is_ready(node):
    return is_listening(node.http) and fetch(node.http, "/readyz").status == 200


class Upgrade(HttpRingTest):
    def test_restarting_each_node_in_turn_fails_no_request(self):
        self.form_ring(3)
        command = [BUILD / "bin/chord-load", "--via", "library", "--keys", "5000", "--clients", "8", "--batch", "4"]
        command += ["--nodes", ",".join(node.address for node in self.nodes)]
        self.run_program(*command, "load")
        with subprocess.Popen([*command, "ycsb-a", "--duration", "5m"], stdout=subprocess.PIPE, text=True) as load:
            self.addCleanup(load.kill)
            try:
                for node in self.nodes * 2:
                    self.assertEqual(node.stop(signal.SIGTERM), 0)
                    node.start()
                    eventually(lambda: is_ready(node))
            finally:
                load.send_signal(signal.SIGUSR1)
            result = json.loads(load.communicate(timeout=60)[0])
        self.assertEqual(result["failures"], 0)
        self.assertGreater(result["operations"], 0)

    def test_a_node_is_ready_only_with_every_key(self):
        self.form_ring(3)
        returner = self.nodes[2]
        returner.stop()
        eventually(lambda: self.connect()("SET", "key0", 0) == "OK")
        eventually(lambda: set(self.connect().pipeline([["SET", f"key{i}", i] for i in range(30000)])) == {"OK"})
        returner.start()
        eventually(lambda: is_ready(returner))
        for node in self.nodes[:2]:
            node.stop()
        alone = subprocess.run([BUILD / "bin/chord", "--node", returner.address, "status", "--json"], capture_output=True)
        self.assertEqual(max(node["replica_keys"] for node in json.loads(alone.stdout)["nodes"]), 30000)

    def test_a_joiner_is_not_ready_while_it_waits_for_its_arcs(self):
        self.form_ring(3)
        self.fill(1000)
        self.chord("handover", "pause")
        joiner = self.join()
        eventually(lambda: "catching up" in fetch(joiner.http, "/readyz").text)
        for _ in range(3):
            self.chord("handover")
            self.assertFalse(is_ready(joiner))
        self.chord("handover", "resume")
        eventually(lambda: is_ready(joiner))

    def test_host_names_are_looked_up_again(self):
        hosts = self.folder / "hosts"
        resolver = {"LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_HOSTS": str(hosts), "GRPC_DNS_RESOLVER": "native"}
        environment = os.environ | resolver
        port = next(PORTS)
        names = [f"node{i}.localhost" for i in range(3)]
        everyone = ",".join(f"{name}:{port}" for name in names)
        places, processes = {}, {}

        def move(name, number):
            places[name] = ".".join(["127", str(number), *HOST.split(".")[2:]])
            hosts.with_suffix(".new").write_text("".join(f"{ip} {name}\n" for name, ip in places.items()))
            os.utime(hosts.with_suffix(".new"), (number, number))  # The wrapper reads it again if this differs.
            hosts.with_suffix(".new").replace(hosts)

        def start(name):
            command = ["setpriv", "--pdeathsig", "KILL", BUILD / "bin/chordd", "--data-dir", self.folder / name]
            command += ["--listen", f"{places[name]}:{port}", "--advertise", f"{name}:{port}", "--join", everyone]
            processes[name] = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            self.addCleanup(processes[name].wait)
            self.addCleanup(processes[name].kill)

        def chord(*args):
            return self.run_program(BUILD / "bin/chord", "--node", everyone, *args, env=environment)

        for number, name in enumerate(names, 201):
            move(name, number)
        for name in names:
            start(name)
        chord("init")
        chord("wait", "--nodes", 3)
        chord("put", "greeting", "hello")
        for number, name in enumerate(names[1:], 211):
            processes[name].kill()
            processes[name].wait()
            move(name, number)
            start(name)
            chord("wait", "--nodes", 3)
        self.assertEqual(chord("get", "greeting"), "hello")
