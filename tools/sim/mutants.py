#!/usr/bin/env python3
"""Puts known protocol bugs into the real code, one at a time, and checks that each is caught.

Each bug is one clause of docs/replication.md taken out. The checkout is never changed: a changed
copy of one source file is compiled aside, and linked in ahead of the original. The named scenarios
run first, and then seeds until one fails. Needs a build by tools/test.sh.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Bug:
    name: str
    file: str
    edits: dict[str, str]  # Old text, whose white space may vary, to new text.


BUGS = [
    Bug(
        "the view comes only from promises",
        "node/replication/elections.cc",
        {
            "if (vote.granted() || vote.term() > fragment.term) {": "if (true) {",
            "if (!candidate.pre_vote && !vote.granted()) return": (
                "if (!candidate.pre_vote && !vote.granted() && vote.term() > fragment.term) return"
            ),
            "if (!vote.granted()) return;": "",
            "if (!Contains(candidate.granted, from))": (
                "if (vote.granted() && !Contains(candidate.granted, from))"
            ),
        },
    ),
    Bug(
        "order survives a restart",
        "node/core/sessions.cc",
        {"knows_this_run ? Verdict::kDeliver : Verdict::kRoutingOnly": "Verdict::kDeliver"},
    ),
    Bug(
        "a write cancels settling",
        "node/replication/operations.cc",
        {"if (!leader.settling.empty()) EndSettling": "if (record.stamp() != record.revision()) EndSettling"},
    ),
    Bug(
        "the leader counts itself only when durable",
        "node/replication/feed.cc",
        {"context_.outbox.OnceDurable(node).add_acks()": "context_.outbox.To(node).add_acks()"},
    ),
    Bug(
        "an acknowledgement covers only its message",
        "node/replication/feed.cc",
        {"if (batch.round != ack.round())": "if (false)"},
    ),
    Bug(
        # Replicas need the stamp's term, so the election's stamp stays, but counts for nothing.
        "the view is stamped again on election",
        "node/replication/elections.cc",
        {
            "constexpr int kMostDoublings = 3;": """constexpr int kMostDoublings = 3;
                std::map<std::pair<Stamp, NodeList>, Stamp> old_stamps;
                Stamp Rank(const View& view) {
                  const auto old = old_stamps.find({view.stamp, view.voters});
                  return old == old_stamps.end() ? view.stamp : old->second;
                }""",
            "Stamp(vote.view().stamp()) > candidate.view.stamp": "Rank(Decode(vote.view())) > Rank(candidate.view)",
            "context_.ChangeView(fragment, std::move(view));": """const Stamp rank = Rank(view);
                context_.ChangeView(fragment, std::move(view));
                old_stamps[{fragment.view.stamp, fragment.view.voters}] = rank;""",
        },
    ),
    Bug(
        "a minority's record is stamped again",
        "node/replication/operations.cc",
        {
            "context_.Count(Event::kKeyRestamped);": "leader.settled_keys.emplace(position);",
            "Context::NextStamp(fragment), highest.revision()": "highest.stamp(), highest.revision()",
        },
    ),
    Bug(
        "reads are confirmed",
        "node/replication/fragment.cc",
        {"node == self || leader()->Of(node).confirmed >= round": "true"},
    ),
    Bug(
        "a check is answered with an unchanged standing",
        "node/replication/checks.cc",
        {"&& peer.answered_standing == member.standing": ""},
    ),
    Bug(
        "a read waits for its check",
        "node/replication/checks.cc",
        {"if (!Confirmed(fragment, round)) return {};": ""},
    ),
    Bug(
        "sync covers keys that only others hold",
        "node/replication/sync.cc",
        {"if (Operations::IsSettled(fragment, entry.first) ||": "if (entry.first.stamp() == Stamp() || Operations::IsSettled(fragment, entry.first) ||"},
    ),
    Bug(
        "sync removes extra records",
        "node/replication/sync.cc",
        {"feed_.Repair(fragment, member, own);": "if (own.stamp() != Stamp()) feed_.Repair(fragment, member, own);"},
    ),
    Bug(
        "keys are on a quorum before a change",
        "node/replication/steering.cc",
        {"|| !fragment.AllSettled() || !fragment.view.HasQuorum(holds)": ""},
    ),
    Bug(
        "purge waits for learners",
        "node/replication/cleanup.cc",
        {"if (!fragment.Holds(member, leader.barrier))": "if (!fragment.view.HasVoter(member.node)) continue; if (!fragment.Holds(member, leader.barrier))"},
    ),
    Bug(
        "drop waits for a quorum",
        "node/replication/steering.cc",
        {"!leader.removed.empty() && fragment.ViewOnQuorum()": "!leader.removed.empty()"},
    ),
    Bug(
        "a leader without a quorum makes way",
        "node/replication/elections.cc",
        {"return !fragment.leader()->quorum_up;": "return false;"},
    ),
    Bug(
        "a split vote ends at once",
        "node/replication/elections.cc",
        {"!candidate.pre_vote && IsHopeless(candidate)": "false"},
    ),
    Bug(
        "a voter's return ends the backoff",
        "node/replication/replicator.cc",
        {"elections_.OnPeerUp(node);": ""},
    ),
    Bug(
        "a pruned node's old tokens stay out",
        "node/routing/directory.cc",
        {"NoteMove(*node);": ""},
    ),
    Bug(
        "a leave that never began is taken back",
        "node/ring/roster.cc",
        {"SetPhase(*listed, Descriptor::MEMBER);": ""},
    ),
    Bug(
        "a learner is asked again after a failed hand-over",
        "node/replication/steering.cc",
        {"if (member.view != fragment.view.stamp) member.announced = Stamp();": ""},
    ),
]


def mutate(bug: Bug) -> str:
    text = (ROOT / bug.file).read_text()
    for old, new in bug.edits.items():
        matches = list(re.finditer(r"\s+".join(map(re.escape, old.split())), text))
        if len(matches) != 1:
            sys.exit(f"{bug.name}: {len(matches)} places in {bug.file} match: {old}")
        text = text[: matches[0].start()] + new + text[matches[0].end() :]
    return text


def compile_mutant(bug: Bug, build: Path, scratch: Path) -> Path:
    original, changed, mutant = str(ROOT / bug.file), scratch / "changed.cc", scratch / "mutant.o"
    changed.write_text(mutate(bug))
    units = json.loads((build / "compile_commands.json").read_text())
    unit = next(u for u in units if u["file"] == original or original in Path(u["file"]).read_text())
    source = changed
    if unit["file"] != original:  # A unity build, whose whole group must be replaced.
        source = scratch / "group.cc"
        source.write_text(Path(unit["file"]).read_text().replace(original, str(changed)))
    words = shlex.split(unit["command"])
    command = [*words[: words.index("-o")], "-w", "-o", str(mutant), "-c", str(source)]
    subprocess.run(command, cwd=build, check=True)
    return mutant


def link(target: str, mutant: Path, build: Path) -> Path:
    commands = subprocess.check_output(["ninja", "-t", "commands", "-s", target], cwd=build, text=True)
    words = shlex.split(next(part for part in commands.split("&&") if " -o " in part))
    program = mutant.with_name(Path(target).name)
    at = words.index("-o")
    words[at : at + 2] = [str(mutant), "-o", str(program)]
    subprocess.run(words, cwd=build, check=True)
    return program


def hunt(mutant: Path, build: Path, seeds: int) -> str | None:
    """Returns what caught the bug."""
    searches = [
        ("tests/sim_tests", ["--gtest_filter=*Scenario*", "--gtest_fail_fast"], r"\[  FAILED  \] (\S+)"),
        ("bin/chord-sim", ["run", "--count", str(seeds), "--stop-at-failure"], r"(seed \d+ (?:failed|crashed).*)"),
    ]
    for target, arguments, verdict in searches:
        program = link(target, mutant, build)
        result = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
        if found := re.search(verdict, result.stdout + result.stderr):
            return found[1][:110]
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seeds", type=int, default=3000, help="the most to try for each bug")
    parser.add_argument("--only", default="", help="only the bugs whose name has this text")
    arguments = parser.parse_args()
    build: Path = arguments.build.resolve()

    bugs = [bug for bug in BUGS if arguments.only in bug.name]
    missed = 0
    for bug in bugs:
        with tempfile.TemporaryDirectory() as scratch:
            catcher = hunt(compile_mutant(bug, build, Path(scratch)), build, arguments.seeds)
        missed += catcher is None
        print(f"without '{bug.name}': {catcher or 'NOT CAUGHT'}", flush=True)
    print(f"{len(bugs) - missed} of {len(bugs)} bugs were caught")
    return 0 if bugs and missed == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
