#!/usr/bin/env bash
# Measures ChordKV beside Redis, Valkey and etcd. Flags go to tools/compare/compare.py.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
  echo "$0 needs micromamba, to get Redis, Valkey and etcd from conda-forge." >&2
  exit 2
fi
tools/install-deps.sh build compare
tools/build.sh build chord chordd chord-load
# Apart, since each package has programs named as the other's.
for package in redis-server valkey-server etcd; do
  prefix=$PWD/build/peers/${package%-server}
  [[ -d $prefix ]] || micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$package"
done
exec python3 -B tools/compare/compare.py "$@"
