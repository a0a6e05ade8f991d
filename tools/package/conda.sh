#!/usr/bin/env bash
# Usage: tools/package/conda.sh DIR [-DOPTION=VALUE ...] [TARGET ...]
# Builds in DIR/build with conda-forge's current compiler and libraries, which it keeps in DIR/env.
set -euo pipefail

if (($# == 0)) || ! command -v micromamba >/dev/null; then
  echo "Usage: $0 DIR [-DOPTION=VALUE ...] [TARGET ...]. It needs micromamba." >&2
  exit 2
fi
dir=$(realpath --canonicalize-missing "$1")
shift

# Unpinned, spdlog can resolve to an old build whose own copy of fmt clashes with fmt.
packages=("gxx>=16" "cmake>=4.4" ninja pkg-config libgrpc libprotobuf libabseil rocksdb gperftools
  cli11 fmt "spdlog>=1.15" nlohmann_json asio libboost-devel utfcpp re2 xxhash zlib openssl
  simdjson prometheus-cpp libhiredis)
if [[ -d $dir/env ]]; then verb=install; else verb=create; fi
micromamba "$verb" --yes --quiet --prefix "$dir/env" --override-channels --channel conda-forge \
  "${packages[@]}"
exec micromamba run --prefix "$dir/env" "$(dirname "$0")/../build.sh" "$dir/build" \
  -DCMAKE_PREFIX_PATH="$dir/env" -DCMAKE_INSTALL_RPATH="$dir/env/lib" "$@"
