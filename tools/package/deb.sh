#!/usr/bin/env bash
# Installs what is missing, builds, and makes the Debian packages in build/packages.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/install-deps.sh build package
tools/build.sh build chordd chord chord-sim chord-chaos
cpack --config build/CPackConfig.cmake
