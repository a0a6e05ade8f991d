#!/usr/bin/python3
"""Runs the Chord paper's experiments with chord-sim, and writes their data and plots.

The paper is Stoica et al., IEEE/ACM Transactions on Networking, 2003. The output goes to
docs/figures. Needs `tools/install-deps.sh plots`.
"""

import argparse
import json
import math
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "docs" / "figures"
OURS, PAPER, OTHER = "#2468c8", "#d9822b", "#8a4fc4"

Row = dict[str, float]
Results = dict[str, list[Row]]

FAILED = [0, 0.1, 0.2, 0.3, 0.4, 0.5]
RATES = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4]
SIZES = [10, 100, 1000, 10000]
# Name: the command, the flag that varies, and its values.
EXPERIMENTS: dict[str, tuple[str, str, list[float]]] = {
    "paths": ("hops --route fingers", "nodes", [2**k for k in range(3, 15)] + [100000]),
    "failures": ("hops --nodes 1000 --route successors --joins", "fail", FAILED),
    "churn": ("churn --nodes 1000 --route successors", "rate", RATES),
    "load": ("load --nodes 10000 --keys 1000000", "vnodes", [1, 2, 5, 10, 20]),
    "state_1_token": ("state --vnodes 1 --successors 8", "nodes", SIZES),
    "state_128_tokens": ("state --vnodes 128 --successors 8", "nodes", SIZES),
}


def measure(program: Path) -> Results:
    results: Results = {}
    for name, (command, flag, values) in EXPERIMENTS.items():
        for value in values:
            output = subprocess.check_output([program, *command.split(), f"--{flag}={value}", "--json"])
            results.setdefault(name, []).append({flag: value, **json.loads(output)})
            print(name, results[name][-1], flush=True)
    return results


def panel(axes: plt.Axes, title: str, rows: list[Row], x: str, y: str, label: str = "ChordKV") -> None:
    colour = OTHER if axes.lines else OURS
    axes.plot([row[x] for row in rows], [row[y] for row in rows], "o-", color=colour, label=label)
    axes.set_title(title, loc="left", fontsize=11)


def plot(results: Results) -> None:
    figure, grid = plt.subplots(3, 3, figsize=(13, 10), constrained_layout=True)
    paths, load, fail_path, timeouts, churn_path, wrong, peers, tokens, traffic = grid.flat
    paper = {"color": PAPER, "label": "paper", "marker": "x", "linestyle": "--"}

    panel(paths, "Mean path, by fingers", results["paths"], "nodes", "mean_hops")
    sizes = [2**k for k in range(3, 15)]
    paths.plot(sizes, [math.log2(n) / 2 for n in sizes], **paper | {"label": "paper: (log2 N) / 2"})
    panel(load, "Load: 99th percentile / mean", results["load"], "vnodes", "p99_to_mean")
    load.plot([1, 20], [4.8, 1.6], **paper | {"linestyle": ""})
    panel(fail_path, "Mean path after failures", results["failures"], "fail", "mean_hops")
    fail_path.plot(FAILED, [3.84, 4.03, 4.22, 4.44, 4.69, 5.09], **paper)
    panel(timeouts, "Mean timeouts after failures", results["failures"], "fail", "mean_timeouts")
    timeouts.plot(FAILED, [0, 0.6, 1.17, 2.02, 3.23, 5.1], **paper)
    panel(churn_path, "Mean path under churn", results["churn"], "rate", "mean_hops")
    churn_path.plot(RATES, [3.9, 3.83, 3.84, 3.81, 3.83, 3.91, 3.94, 4.06], **paper)
    panel(wrong, "Wrong lookups in 10,000 under churn", results["churn"], "rate", "wrong")
    wrong.plot(RATES, [0, 0, 2, 5, 6, 8, 16, 15], **paper)
    for axes, title, field in [
        (peers, "Peers known to a node", "peers_known"),
        (tokens, "Tokens in a node's table", "tokens_known"),
        (traffic, "Idle messages a second, per node", "messages_per_second"),
    ]:
        panel(axes, title, results["state_1_token"], "nodes", field, "1 token a node")
        panel(axes, title, results["state_128_tokens"], "nodes", field, "128 tokens a node")

    labels = ["nodes", "tokens a node"] + ["share of nodes failed"] * 2 + ["joins a second"] * 2
    for axes, label in zip(grid.flat, labels + ["nodes"] * 3):
        axes.set(xlabel=label, xscale="log" if label == "nodes" else "linear")
        if axes in (peers, tokens):
            axes.set_yscale("log")
        else:
            axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(OUT / "chord.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "bin" / "chord-sim")
    parser.add_argument("--plot-only", action="store_true", help="reuse the stored data")
    arguments = parser.parse_args()
    data = OUT / "chord.json"
    if not arguments.plot_only:
        OUT.mkdir(exist_ok=True)
        data.write_text(json.dumps(measure(arguments.program), indent=1) + "\n")
    plot(json.loads(data.read_text()))


if __name__ == "__main__":
    main()
