#!/usr/bin/env bash
# Installs the committed tree by each route into a fresh environment, and uses it from outside the
# checkout. Each route compiles the library, so this takes a while.
#
#   tools/check_packaging.sh [TORCH [ROUTE...]]
#
# TORCH is a requirement to install first, such as torch==2.11.0, or "none" (the default).
# The routes are below, and the default is all that TORCH allows.
#
#   source, sdist, wheel, git   pip, from each of those
#   uv                          uv pip install
#   isolated                    pip, building in a virtual environment of its own
#   pythonpath                  pip, with torch only on PYTHONPATH
#   fetched                     pip, which must fetch nvcc because it sees no CUDA toolkit
#   rebind                      pip, then an upgrade to the newest torch, then `thops build`
set -euo pipefail

root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
torch=${1:-none}
routes=("${@:2}")
if ((${#routes[@]} == 0)); then
  routes=(source sdist wheel git)
  [[ $torch == none ]] || routes+=(uv isolated pythonpath fetched rebind)
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$root" source
python3 -m venv env
pip() { env/bin/python -m pip --quiet --disable-pip-version-check "$@"; }
torch_version() { env/bin/python -c 'import torch; print(torch.__version__)' 2>/dev/null; }

install_with_torch_on_pythonpath() {
  local packages
  packages=$(env/bin/python -c 'import site; print(site.getsitepackages()[0])')
  mkdir elsewhere && mv "$packages"/torch{,-*.dist-info} elsewhere
  ln -s "$packages/nvidia" elsewhere
  PYTHONPATH=$work/elsewhere pip install ./source
  rm elsewhere/nvidia && mv elsewhere/* "$packages" && rmdir elsewhere
}

install_with_no_toolkit() {
  # thops also looks in /usr/local, so the toolkits there are hidden from this one process.
  env -u CUDACXX -u CUDA_HOME PATH=/usr/bin:/bin unshare --map-root-user --mount bash -ec '
    for toolkit in /usr/local/cuda*/; do [[ ! -d $toolkit ]] || mount -t tmpfs none "$toolkit"; done
    ! command -v nvcc && env/bin/python -m pip --quiet install ./source'
  env/bin/python -c 'import thops, torch; assert torch.ops.thops.has_cuda()'
}

install_and_change_torch() {
  pip install ./source
  pip install --upgrade torch
  { env/bin/python -c 'import thops' 2>&1 || true; } | grep -q 'thops build'
  env/bin/thops build
  before=$(torch_version)
}

pip install --upgrade build pip uv
for route in "${routes[@]}"; do
  [[ $torch == none ]] || pip install "$torch"
  before=$(torch_version || true)
  case $route in
    source) pip install ./source ;;
    sdist) env/bin/python -m build --sdist --outdir dist source >/dev/null && pip install dist/*.tar.gz ;;
    wheel) pip wheel --no-deps --wheel-dir dist ./source && pip install dist/*.whl ;;
    git) pip install "git+file://$work/source" ;;
    uv) VIRTUAL_ENV=$work/env env/bin/uv pip install --quiet ./source ;;
    isolated) pip install --use-feature=venv-isolation ./source ;;
    pythonpath) install_with_torch_on_pythonpath ;;
    fetched) install_with_no_toolkit ;;
    rebind) install_and_change_torch ;;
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
