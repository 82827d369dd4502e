#!/usr/bin/env bash
# Cross-compiles thops for 64-bit Arm, and runs the C++ tests and `thops selftest` under qemu.
#
#   tools/check_arm.sh FOLDER
#
# FOLDER is to work in, and a later run reuses it. This needs Debian, with the packages
# g++-aarch64-linux-gnu, qemu-user and mmdebstrap.
set -euo pipefail

source=$(realpath "$(dirname "$0")/..")
mkdir -p "$1"
cd "$1"
work=$PWD

if [[ ! -d root ]]; then
  rm -rf draft
  # The programs must fit the cross compiler's libraries, so they come from this release of Debian.
  mmdebstrap --quiet --variant=extract --architectures=arm64 \
    --include=python3,libgtest-dev,libstdc++6 "$(. /etc/os-release && echo "$VERSION_CODENAME")" draft
  python=$(basename "$(realpath draft/usr/bin/python3)")
  python3 -m pip install --quiet --no-compile --only-binary=:all: --target draft/packages \
    --python-version "${python#python}" --platform=manylinux{2014,_2_{18,25,27,28}}_aarch64 \
    torch==2.11.0 numpy
  mv draft root
fi

libraries=$work/root/usr/lib/aarch64-linux-gnu
THOPS_CUDA=OFF cmake -S "$source" -B build -G Ninja --log-level=WARNING -DTHOPS_BUILD_TESTS=ON \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DTHOPS_WERROR=ON \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DTHOPS_TORCH_DIR="$work/root/packages/torch" \
  -DGTest_DIR="$libraries/cmake/GTest"
cmake --build build --parallel "$(nproc)"

rm -rf site && mkdir site
tar -C "$source" --exclude={thops/{bin,include,lib},__pycache__} -c thops _thops_setup | tar -C site -x
cmake --install build --prefix site/thops >/dev/null

# Graviton 2's core, which is the oldest that matters.
emulate=(qemu-aarch64 -cpu neoverse-n1 -L "$work/root")
"${emulate[@]}" build/bin/thops_tests --gtest_brief=1
PYTHONPATH=$work/site:$work/root/packages "${emulate[@]}" root/usr/bin/python3 -m thops selftest
