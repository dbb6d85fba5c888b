#!/usr/bin/env bash
# Rebuilds fixtures/ with release 0.1.0's code. Usage: build_fixtures.sh [BUILDER...]
# The scripts in builders/ import that release, so renames in the current code do not apply to them.
set -euo pipefail
directory=$(cd "$(dirname "$0")" && pwd)
release=$(mktemp -d)
trap 'rm -rf "$release"' EXIT
git -C "$directory/../.." archive 4860788 | tar -x -C "$release"
cd "$release"
for name in ${@:-batch sidecar fingerprints service training highlights outputs interface}; do
  output="$directory/fixtures/$name"
  rm -rf "$output" && mkdir -p "$output"
  PYTHONPATH="$release" python "$directory/builders/build_$name.py" "$output"
done
