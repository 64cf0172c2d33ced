# What the scripts share. Source it; it changes to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

VENV=$PWD/.venv
BUILD=$PWD/build-venv
export PATH=$VENV/bin:$PATH
export JAX_PLATFORMS=cpu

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
