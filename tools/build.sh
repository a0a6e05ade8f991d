#!/usr/bin/env bash
# Usage: tools/build.sh DIR [-DOPTION=VALUE ...] [TARGET ...]
# Configures and builds in DIR, through ccache, on all cores or CMAKE_BUILD_PARALLEL_LEVEL of them.
set -euo pipefail
cd "$(dirname "$0")/.."

dir=$1
shift
options=()
targets=()
for argument; do
  if [[ $argument == -D* ]]; then options+=("$argument"); else targets+=("$argument"); fi
done

export CCACHE_BASEDIR=$PWD
CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache || true) \
  cmake -S . -B "$dir" --log-level=WARNING "${options[@]}"
cmake --build "$dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${targets[@]:-all}"
