#!/usr/bin/env bash
# Fuzzes the Redis protocol's parser. Flags go to libFuzzer, such as -max_total_time=600.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh fuzz
mkdir -p build-fuzz/corpus
clang++-22 -std=c++23 -O1 -g -I. -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
  tests/redis/parser_fuzz.cc node/server/redis/parser.cc -o build-fuzz/parser_fuzz
build-fuzz/parser_fuzz -dict=tests/redis/parser.dict -max_len=600 -artifact_prefix=build-fuzz/ \
  -verbosity=0 -print_final_stats=1 -max_total_time=60 "$@" build-fuzz/corpus
