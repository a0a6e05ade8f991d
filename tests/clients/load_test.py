"""The benchmarks' load generator, which must not count a wrong answer as work done."""

import json
import subprocess

from ring import BUILD, HOST, RingTest


class Load(RingTest):
    def command(self, work, via):
        nodes = f"{HOST}:{self.nodes[0].port}" if via == "redis" else self.nodes[0].address
        return [BUILD / "bin/chord-load", work, "--via", via, "--nodes", nodes, "--keys=500", "--duration=200ms"]

    def test_every_mix_runs_and_reads_are_checked(self):
        self.form_ring(3, partitioner="ordered")
        for via in ("library", "redis", "grpc"):
            self.assertEqual(json.loads(self.run_program(*self.command("load", via)))["operations"], 500)
            for work in ("read", "ycsb-a", "ycsb-f", *["ycsb-e"] * (via == "grpc"), "expiring", "churn", "clear"):
                self.assertGreater(json.loads(self.run_program(*self.command(work, via)))["operations"], 0)
            self.assertEqual(subprocess.run(self.command("read", via), capture_output=True, check=False).returncode, 1)
