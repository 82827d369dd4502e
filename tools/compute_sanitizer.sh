#!/usr/bin/env bash
# Runs a command under one of compute-sanitizer's tools, watching only thops's kernels.
#
#   tools/compute_sanitizer.sh TOOL COMMAND...
set -euo pipefail

if ! command -v compute-sanitizer >/dev/null; then
  echo "compute-sanitizer is not on the PATH. It comes with the CUDA toolkit." >&2
  exit 1
fi
# With torch's cache, a write past the end of a tensor lands in valid memory.
export PYTORCH_NO_CUDA_MEMORY_CACHING=1
# The threads of label's union-find read and shorten one forest with no barrier, by design.
[[ $1 == racecheck ]] && racing=(--kernel-name-exclude kns=unite_within_chunks) || racing=()
compute-sanitizer --tool "$1" --error-exitcode 1 --kernel-name kns=thops "${racing[@]}" "${@:2}"
