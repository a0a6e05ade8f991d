#!/usr/bin/env python3
"""Runs clang-tidy on all our sources in a built tree, skipping those that passed unchanged."""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-22"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "chordkv" / "tidy"


class Unit(TypedDict):
    """An entry of compile_commands.json."""

    directory: str
    command: str
    file: str


@functools.cache
def digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fingerprint(unit: Unit, version: bytes) -> str:
    """Covers everything that the verdict depends on, but not where the checkout is."""
    words = shlex.split(unit["command"])
    listing = words[: words.index("-o")] + ["-M", unit["file"]]
    rule = subprocess.check_output(listing, cwd=unit["directory"], text=True)
    total = hashlib.sha256(version + unit["command"].replace(str(ROOT), "").encode())
    for name in [ROOT / ".clang-tidy", *shlex.split(rule.replace("\\\n", " "))[1:]]:
        total.update(digest_of(Path(unit["directory"], name)))
    return total.hexdigest()


def check(unit: Unit, build: Path, version: bytes) -> bool:
    mark = PASSED / fingerprint(unit, version)
    if mark.exists():
        return True
    command = [TIDY, "-p", str(build), "--quiet", f"--config-file={ROOT / '.clang-tidy'}", unit["file"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{unit['file']}:\n{result.stdout}{result.stderr}", flush=True)
        return False
    mark.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    build: Path = arguments.build.resolve()

    everything: list[Unit] = json.loads((build / "compile_commands.json").read_text())
    # Generated code is left out, but not the files that only gather ours for a unity build.
    units = [unit for unit in everything if not unit["file"].endswith((".pb.cc", "/page.cc"))]
    version = subprocess.check_output([TIDY, "--version"]).split(b"Host CPU")[0]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        clean = sum(pool.map(lambda unit: check(unit, build, version), units))
    print(f"clang-tidy: {clean} of {len(units)} units are clean")
    return 0 if units and clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
