# What the scripts share. Source it; it changes to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

VENV=$PWD/.venv
BUILD=$PWD/build-venv
WHEELS=$PWD/build-wheels
export PATH=$VENV/bin:$PATH
export JAX_PLATFORMS=cpu
LIBRARIES=(libabsl-dev libboost-fiber-dev libeigen3-dev libhwy-dev libprotozero-dev
  libtomlplusplus-dev nlohmann-json3-dev)

# fail STATUS MESSAGE
fail() {
  echo "$2" >&2
  exit "$1"
}

# Installs those of the Debian or Ubuntu packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Make sure that you have the likes of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}"
}

# configure_sanitized FOLDER [OPTION...] sets up a build of the engine's tests with Clang.
configure_sanitized() {
  # Debian 12's own Clang, 14, cannot compile the standard library's ranges.
  need_packages clang-16 libclang-rt-16-dev llvm cmake ninja-build libgmock-dev "${LIBRARIES[@]}"
  export ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer UBSAN_OPTIONS=print_stacktrace=1
  cmake -S . -B "$1" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-16 \
    -DPALLAS_SIM_TESTS=ON "${@:2}"
}
