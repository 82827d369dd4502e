#!/usr/bin/env bash
# Runs a command under compute-sanitizer's memcheck and racecheck, watching only thops's kernels.
set -euo pipefail

if ! command -v compute-sanitizer >/dev/null; then
  echo "compute-sanitizer is not on the PATH. It comes with the CUDA toolkit." >&2
  exit 1
fi
# With torch's cache, a write past the end of a tensor lands in valid memory.
export PYTORCH_NO_CUDA_MEMORY_CACHING=1
for tool in memcheck racecheck; do
  compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name kns=thops "$@"
done
