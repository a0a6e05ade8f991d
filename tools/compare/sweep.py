#!/usr/bin/env python3
"""Times ChordKV's features through each interface, over a range of sizes, and prints tables."""

import argparse
import signal
import statistics
import subprocess
from collections.abc import Callable

from systems import BUILD, HOST, Load, Ring, run, timed

KEYS = 1_000_000
SECONDS = "4s"
INTERFACES = {"library": "client library, 8 x 256", "forwarding": "Redis protocol through one node, 8 x 256", "grpc": "unary gRPC, 50 x 1"}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def head(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def peak(ring: Ring) -> str:
    return f"{max(server.memory_bytes('VmHWM') for server in ring.servers) / 2**20:.0f} MiB"


def rate(ring: Ring, work: str, via: str, keys: int = KEYS, size: int = 100, skewed: bool = False) -> str:
    # Large values go in smaller batches, so that at most 64 MiB is in flight.
    in_flight = max(min(2048, 2**26 // max(size, 1)), 4)
    clients = min(50 if via == "grpc" else 8, in_flight)
    ring.await_quiet()
    load = Load(work, ring.target(via), keys=keys, value_size=size, clients=clients, batch=in_flight // clients, duration=SECONDS, skewed=skewed)
    return f"{load.result().per_second:,.0f}"


def across(ring: Ring, title: str, work: str, skewed: bool = False) -> None:
    row(title, *(rate(ring, work, via, skewed=skewed) for via in INTERFACES))


def mixes() -> None:
    head("operations a second", *INTERFACES.values())
    with Ring() as ring:
        rate(ring, "load", "library")
        across(ring, "uniform writes", "write")
        across(ring, "uniform reads", "read")
        across(ring, "Zipf writes", "write", skewed=True)
        for name, work in {"A": "ycsb-a", "B": "ycsb-b", "C": "read", "F": "ycsb-f"}.items():
            across(ring, f"YCSB {name}", work, skewed=True)
        across(ring, "writes that expire after 1 s", "expiring")
        across(ring, "half deletes, half writes", "churn")
    with Ring(partitioner="ordered") as ring:
        rate(ring, "load", "library")
        ring.wait()
        row("YCSB E, ordered ring, scans of 50", "", "", rate(ring, "ycsb-e", "grpc", skewed=True))


def sizes() -> None:
    head("writes / reads a second", *INTERFACES.values(), "peak memory")
    for name, size in {"10 bytes": 10, "4 KiB": 4 << 10, "256 KiB": 256 << 10, "16 MiB": 16 << 20}.items():
        keys = min(KEYS, 2**28 // size)
        with Ring() as ring:
            rate(ring, "load", "library", keys, size)
            cells = [" / ".join(rate(ring, work, via, keys, size) for work in ("write", "read")) for via in INTERFACES]
            row(f"values of {name}", *cells, peak(ring))


def scale() -> None:
    head("client library, 8 x 256", "first writes a second", "overwrites", "reads", "peak memory", "restart after `kill -9`")
    rings = [
        ("3 nodes, 1M keys", 3, KEYS, ()),
        ("20 nodes, 1M keys", 20, KEYS, ()),
        ("3 nodes, 10M keys", 3, 10 * KEYS, ()),
        ("3 nodes, 5M keys: ten times `--cache-size 64MiB`", 3, 5 * KEYS, ("--cache-size", "64MiB")),
    ]
    for title, nodes, keys, flags in rings:
        with Ring(nodes, flags=flags) as ring:
            cells = [rate(ring, work, "library", keys) for work in ("load", "write", "read")]
            memory = peak(ring)
            ring.servers[1].end()
            row(title, *cells, memory, f"{timed(lambda: (ring.servers[1].start(), ring.wait())):.1f} s")


def commands() -> None:
    head("3 nodes, 1M keys", "time")
    with Ring() as ring:

        def report(title: str, work: Callable[[], object]) -> None:
            ring.await_quiet()
            row(title, f"{timed(work):.1f} s")

        def redis(*words: str) -> str:
            return run("redis-cli", "-h", HOST, "-p", ring.redis_ports[0], *words)

        def export() -> None:
            with dump.open("w") as output:
                subprocess.run([BUILD / "bin/chord", "--node", ring.addresses(), "export"], stdout=output, check=True)

        rate(ring, "load", "library")
        dump = ring.folder / "dump.jsonl"
        report("`chord status`, the first after writes", lambda: ring.chord("status"))
        for words in (("put", "a", "1"), ("get", "a"), ("incr", "a")):
            median = statistics.median(timed(lambda: ring.chord(*words)) for _ in range(21))
            row(f"`chord {words[0]}`, with its process's start", f"{1000 * median:.0f} ms")
        report("`chord scan`", lambda: ring.chord("scan"))
        report("`redis-cli --scan`", lambda: redis("--scan"))
        report("`chord export`", export)
        report("FLUSHALL", lambda: redis("flushall"))
        report("`chord import`", lambda: ring.chord("import", dump))
        report("`chord backup`", lambda: ring.chord("backup", ring.folder / "backup"))
        redis("flushall")
        report("`chord restore`", lambda: ring.chord("restore", ring.folder / "backup"))
        absent = ring.servers[1]
        report("SIGTERM and a restart, until `chord wait` returns", lambda: (absent.end(signal.SIGTERM), absent.start(), ring.wait()))
        absent.end()
        missed = Load("write", ring.target(), keys=KEYS, clients=50, batch=1, duration="2s", retry=True).result().operations
        report(f"a restart after missing {missed:,} writes", lambda: (absent.start(), ring.wait()))
        leaver = ring.add()
        ring.wait()
        report("`chord leave` of a fourth node", lambda: run(BUILD / "bin/chord", "--node", leaver.address, "leave"))
        ring.servers.remove(leaver)
        leaver.process.wait()


def endurance() -> None:
    head("10 minutes of YCSB A, 8 x 256", "operations a second", "failures", "slowest batch", "live nodes taken for down", "peak memory")
    with Ring() as ring:
        rate(ring, "load", "library")
        result = Load("ycsb-a", ring.target(), keys=KEYS, duration="10m", retry=True).result()
        row("3 nodes, 1M uniform keys", f"{result.per_second:,.0f}", result.failures, f"{result.longest_ms:.0f} ms", ring.false_alarms(), peak(ring))


def main() -> None:
    tables = {table.__name__: table for table in (mixes, sizes, scale, commands, endurance)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=tables, help="this table; may be repeated")
    for name in parser.parse_args().only or tables:
        tables[name]()


if __name__ == "__main__":
    main()
