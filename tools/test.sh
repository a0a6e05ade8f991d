#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Flags go to ctest, such as -L unit.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh build test
tools/build.sh build -DCHORD_BUILD_TESTS=ON -DCHORD_WERROR="${CHORD_WERROR:-OFF}"
# Debian has no grpcurl, and only an old redis-py. Without these, their tests are left out.
export PATH=$PATH:$PWD/build/conda/bin
if [[ ! -x build/conda/bin/grpcurl ]] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$PWD/build/conda" --channel conda-forge grpcurl redis-py
fi
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
