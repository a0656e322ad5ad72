# Sourced by the other scripts.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gradiff

# Standard output stays free for what gradiff prints.
say() { echo "setup: $*" >&2; }

fail() {
  say "$*"
  exit 3
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so have the equivalents of these yourself: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "run this as root first: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing system packages: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

python_is_at_least() { "$1" -c "import sys; sys.exit(sys.version_info < ($2))" 2>/dev/null; }

# 3.12 or later where there is one, else the system's.
find_base_python() {
  local candidate
  for candidate in python3.12 python3.13 python3.14 python3 \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-4].*/bin/python; do
    if python_is_at_least "$candidate" 3,12 && "$candidate" -c 'import ensurepip' 2>/dev/null; then
      command -v "$candidate"
      return
    fi
  done
  install_packages python3 python3-venv python3-dev
  python_is_at_least python3 3,10 || fail "PyTorch needs Python 3.10 or later, and python3 is older"
  command -v python3
}

# make_environment NAME REQUIREMENT...: prints the folder of an environment in the cache.
make_environment() {
  local folder=$cache/$1 base
  shift
  # Written last, so that an install that was cut short is taken up again.
  if [[ $(cat "$folder/.requirements" 2>/dev/null) != "$*" || ! -x $folder/bin/python ]]; then
    base=$(find_base_python) || exit
    say "installing $* into $folder"
    [[ -x $folder/bin/pip ]] || "$base" -m venv --clear "$folder" >&2 || exit
    "$folder/bin/python" -m pip install --quiet "$@" >&2 || exit
    echo "$*" >"$folder/.requirements"
  fi
  echo "$folder"
}
