#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Flags go to ctest, such as -L unit.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh build test
tools/build.sh build -DCHORD_BUILD_TESTS=ON -DCHORD_WERROR="${CHORD_WERROR:-OFF}"
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
