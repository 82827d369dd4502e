#!/usr/bin/env bash
# Installs the committed tree by each route into fresh environments, and uses it from outside the
# checkout. Each route compiles the library, so this takes a while.
#
#   tools/check_packaging.sh [TORCH [ROUTE...]]
#
# TORCH is a requirement to install first, such as torch==2.11.0, or "none" (the default).
# ROUTE is source, sdist, wheel or git; the default is all four.
set -euo pipefail

root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
torch=${1:-none}
routes=("${@:2}")
((${#routes[@]})) || routes=(source sdist wheel git)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$root" source
python3 -m venv env
pip() { env/bin/python -m pip --quiet --disable-pip-version-check "$@"; }
torch_version() { env/bin/python -c 'import torch; print(torch.__version__)' 2>/dev/null; }

pip install build
[[ $torch == none ]] || pip install "$torch"
for route in "${routes[@]}"; do
  before=$(torch_version || true)
  case $route in
    source) pip install ./source ;;
    sdist) env/bin/python -m build --sdist --outdir dist source >/dev/null && pip install dist/*.tar.gz ;;
    wheel) pip wheel --no-deps --wheel-dir dist ./source && pip install dist/*.whl ;;
    git) pip install "git+file://$work/source" ;;
    *) echo "unknown route '$route'" >&2 && exit 2 ;;
  esac
  [[ -z $before || $before == "$(torch_version)" ]] || { echo "torch was replaced" >&2 && exit 1; }
  env/bin/python -c 'import thops, torch; assert thops.mode(torch.tensor([8, 5, 5])).indices == 1'
  env/bin/th_thc --shape 64x64 >/dev/null
  env/bin/thops config >/dev/null
  echo "ok: $route, torch $(torch_version) (before: ${before:-none})"
  pip uninstall --yes thops
  [[ $torch != none ]] || pip uninstall --yes torch
done
