#!/usr/bin/env python3
"""Runs Redis Cluster, Valkey Cluster, etcd and ChordKV in turn under the same loads, and prints the ratios."""

import argparse
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from systems import Cluster, Etcd, Load, Redis, Result, Ring, Server, timed

Shape = tuple[int, int]  # Clients, and the operations that each has in flight.
SHAPES: list[Shape] = [(1, 1), (50, 1), (8, 256)]
Rates = dict[tuple[str, Shape], Result]

# The work, our interface, the shape, the peers, and the ratio that we aim for.
CACHES = ("Redis", "Valkey")
GOALS: list[tuple[str, str, Shape, tuple[str, ...], float]] = [
    *[("write", via, shape, CACHES, goal) for via in ("redis", "library") for shape, goal in zip(SHAPES, (1.5, 2, 2))],
    ("read", "library", (8, 256), CACHES, 2),
    *[("read", "redis", shape, CACHES, goal) for shape, goal in zip(SHAPES, (0.4, 0.7, 1.2))],
    *[(work, "grpc", shape, ("etcd",), 2) for work in ("write", "read") for shape in SHAPES[:2]],
]
INTERFACES = {"redis": "Redis protocol", "library": "client library", "grpc": "unary gRPC"}


@dataclass
class Plan:
    keys: int
    seconds: int

    def fill(self, cluster: Cluster, target: list[str], clients: int = 8) -> float:
        """Returns the bytes of memory that each copy takes."""
        empty = cluster.memory_bytes()
        Load("load", target, keys=self.keys, clients=clients).result()
        cluster.await_quiet()
        time.sleep(1)
        return (cluster.memory_bytes() - empty) / (3 * self.keys)

    def rates(self, cluster: Cluster, name: str, target: list[str], shapes: list[Shape], durable: bool = False) -> Rates:
        rates: Rates = {}
        for work in ("read", "write"):
            for clients, batch in shapes:
                cluster.await_quiet()
                rates[work, (clients, batch)] = result = Load(
                    work,
                    target,
                    keys=self.keys,
                    clients=clients,
                    batch=batch,
                    duration=f"{self.seconds}s",
                    await_replica=durable and work == "write",
                ).result()
                print(f"{name} {work} {clients} x {batch}: {describe(result)}", file=sys.stderr)
        return rates

    def outage(self, target: list[str], fault: Callable[[], None], timeout: str) -> float:
        """The longest that any write waits, in seconds, when each is tried until it succeeds."""
        load = Load("write", target, keys=self.keys, clients=50, batch=1, duration="6s", retry=True, timeout=timeout)
        time.sleep(1)
        fault()
        return load.result().longest_ms / 1000

    def outages(self, target: list[str], victim: Callable[[], Server], heal: Callable[[], object], timeout: str) -> list[float]:
        server = victim()
        killed = self.outage(target, server.end, timeout)
        server.start()
        heal()
        server = victim()
        stopped = self.outage(target, lambda: server.process.send_signal(signal.SIGSTOP), timeout)
        server.process.send_signal(signal.SIGCONT)
        heal()
        return [killed, stopped]


def describe(result: Result) -> str:
    return f"{result.per_second:,.0f} ({result.p50_ms:.2f}, {result.p99_ms:.2f})"


def measure_growth(plan: Plan) -> list[str]:
    with Ring() as ring:
        plan.fill(ring, ring.target())
        idle = timed(lambda: (ring.add(), ring.wait()))
    with Ring() as ring:
        plan.fill(ring, ring.target())

        def load(seconds: int) -> Load:
            return Load("ycsb-a", ring.target(), keys=plan.keys, clients=50, batch=1, duration=f"{seconds}s", retry=True)

        normal = load(plan.seconds).result()
        during = load(600)
        busy = timed(lambda: (ring.add(), ring.wait()))
        during.process.send_signal(signal.SIGUSR1)
        result = during.result()
    return [
        f"| a fourth node, until `chord wait` returns | {idle:.1f} s | | 3 s |",
        f"| the same under 50 clients: time; failures; p99 over normal | {busy:.1f} s; {result.failures}; "
        f"{result.p99_ms / normal.p99_ms:.1f}x | | none; 3x |",
    ]


def measure_idling(nodes: int, seconds: int) -> str:
    with Ring(nodes) as ring:
        time.sleep(seconds)
        cores = ring.cpu_seconds_over(seconds) / seconds
        mebibytes = ring.memory_bytes() / nodes / 2**20
    return f"| {nodes} idle nodes: cores in all; memory each | {cores:.2f}; {mebibytes:.0f} MiB | | 0.25; 40 MiB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=10, help="of each load")
    parser.add_argument("--idle-nodes", type=int, default=50)
    arguments = parser.parse_args()
    plan = Plan(arguments.keys, arguments.seconds)

    rates: dict[str, Rates] = {}
    memory: dict[str, float] = {}
    for name in CACHES:
        with Redis(name.lower()) as redis:
            memory[name] = plan.fill(redis, redis.target())
            rates[name] = plan.rates(redis, name, redis.target(), SHAPES, durable=True)
    with Etcd() as etcd:
        plan.fill(etcd, etcd.target(), clients=800)
        rates["etcd"] = plan.rates(etcd, "etcd", etcd.target(), SHAPES[:2])
        # A client of etcd leaves a member that hangs only by timing out.
        their_outages = plan.outages(etcd.target(), etcd.leader, lambda: time.sleep(plan.seconds), "100ms")
    with Ring(partitioner="slots") as ring:
        plan.fill(ring, ring.target())
        rates["redis"] = plan.rates(ring, "ChordKV, Redis protocol,", ring.target("redis"), SHAPES)
        false_alarms = ring.false_alarms()
    with Ring() as ring:
        memory["ours"] = plan.fill(ring, ring.target())
        rates["library"] = plan.rates(ring, "ChordKV, client library,", ring.target(), SHAPES)
        rates["grpc"] = plan.rates(ring, "ChordKV, unary gRPC,", ring.target("grpc"), SHAPES[:2])
        false_alarms += ring.false_alarms()
        outages = plan.outages(ring.target(), lambda: ring.servers[1], ring.wait, "10s")
    growth = measure_growth(plan)
    idling = measure_idling(arguments.idle_nodes, plan.seconds)

    print("| work | interface | clients x depth | ChordKV | best peer | ratio | goal |\n" + "|---" * 7 + "|")
    for work, via, shape, peers, goal in GOALS:
        ours = rates[via][work, shape]
        _, peer = max((rates[name][work, shape].per_second, name) for name in peers)
        theirs = rates[peer][work, shape]
        ratio = ours.per_second / theirs.per_second
        print(
            f"| {work} | {INTERFACES[via]} | {shape[0]} x {shape[1]} | {describe(ours)} | {peer} {describe(theirs)} "
            f"| {ratio:.2f} | {goal:g}{'' if ratio >= goal else ', missed'} |"
        )
    print("\n| measure | ChordKV | peers | goal |\n" + "|---" * 4 + "|")
    for fault, ours_s, theirs_s, goal in zip(("`kill -9`", "SIGSTOP"), outages, their_outages, (0.25, 0.7)):
        print(f"| longest wait of a write after {fault} | {ours_s:.2f} s | etcd {theirs_s:.2f} s | {goal} s |")
    print(f"| live nodes taken for down under the loads above | {false_alarms} | | 0 |", *growth, sep="\n")
    theirs_bytes = ", ".join(f"{name} {memory[name]:.0f}" for name in CACHES)
    print(f"| resident bytes for each copy of a key | {memory['ours']:.0f} | {theirs_bytes} | 175 |", idling, sep="\n")


if __name__ == "__main__":
    main()
