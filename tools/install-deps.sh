#!/usr/bin/env bash
# Installs the Debian packages that are missing for the named groups: build (the default), test,
# package, compare, fuzz, lint or plots. This is the one place that lists them.
# GCC 16, CMake 4.4 and, for the tests, Node.js 26 must be there already: Debian's are too old.
set -euo pipefail

declare -A groups=(
  [build]="ninja-build ccache pkg-config libabsl-dev libprotobuf-dev protobuf-compiler
           protobuf-compiler-grpc libgrpc++-dev grpc-proto librocksdb-dev libxxhash-dev libcli11-dev
           libfmt-dev libspdlog-dev nlohmann-json3-dev libutfcpp-dev libasio-dev libboost-dev
           libgoogle-perftools-dev libre2-dev libssl-dev libhiredis-dev libsimdjson-dev
           prometheus-cpp-dev util-linux"
  [test]="libgtest-dev libgmock-dev python3 python3-redis python3-grpcio python3-protobuf
          redis-server redis-tools libfaketime openssl python3-xxhash strace time chromium
          chromium-driver python3-selenium python3-prometheus-client libnss-wrapper
          dpkg-dev fakeroot file git systemd"
  [package]="dpkg-dev file"
  [compare]="python3 redis-tools"
  [fuzz]="clang-22 libclang-rt-22-dev"
  [lint]="clang-format-22 clang-tidy-22 shellcheck git python3"
  [plots]="python3-matplotlib"
)

if ! command -v dpkg-query >/dev/null; then
  echo "This isn't Debian, so nothing is installed; $0 lists what is needed." >&2
  exit 0
fi

missing=()
for group in "${@:-build}"; do
  for package in ${groups[$group]:?no such group}; do
    state=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $state == installed ]] || missing+=("$package")
  done
done
((${#missing[@]})) || exit 0

echo "Installing Debian packages: ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}"
