#!/usr/bin/env bash
# Installs what is missing, builds, and runs a ring on this machine. Flags go to `chord local`.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh build
tools/build.sh build chordd chord
exec build/bin/chord local "$@"
