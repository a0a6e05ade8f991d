#!/usr/bin/env bash
# The checks that are too long for CI: about three hours.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh build test
tools/build.sh build -DCHORD_BUILD_TESTS=ON
tools/sim/mutants.py
build/tests/unit_tests --gtest_also_run_disabled_tests --gtest_filter='*.DISABLED_*'
tools/fuzz.sh -max_total_time=600
build/bin/chord-sim run --seed "${SEED:-1}" --count 100000
build/bin/chord-chaos run --seed "${SEED:-1}" --duration 30m
