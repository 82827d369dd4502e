#!/usr/bin/env bash
# Checks formatting, includes, clang-tidy, ruff and mypy. Needs a build folder (default: build)
# configured with the tests and benchmarks, for its compile commands.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}

git ls-files -z '*.cpp' '*.h' '*.hpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
python tools/check_includes.py
ruff check .
ruff format --check .
mypy
python tools/run_clang_tidy.py "$build"
