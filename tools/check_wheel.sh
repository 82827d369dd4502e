#!/usr/bin/env bash
# Installs a release wheel beside the oldest torch and the newest, and uses it with no compiler.
#
#   tools/check_wheel.sh WHEEL [TORCH...]
#
# TORCH is a requirement, such as torch==2.12.0.
set -euo pipefail

wheel=$(realpath "$1")
torches=("${@:2}")
((${#torches[@]})) || torches=('torch==2.11.*' torch)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

for torch in "${torches[@]}"; do
  python3 -m venv --clear env
  env/bin/pip install --quiet --disable-pip-version-check --no-compile "$torch" numpy
  (
    PATH=$work/env/bin
    SECONDS=0
    pip install --quiet --disable-pip-version-check --no-index "$wheel"
    installed_after=$SECONDS
    thops selftest
    th_thc --shape 64x64 >/dev/null
    echo "ok: torch $(python -c 'import torch; print(torch.__version__)'), in $installed_after s"
  )
done
