# The other scripts source this file for its helpers, which install packages and Python
# environments.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gradiff

# Messages go to standard error, so that standard output holds only what gradiff prints.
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

# Prints the path of a Python to create virtual environments with. It prefers 3.12 or later, which
# gradiff needs to trace the lines of PyTorch's compiler, and falls back to the system's python3.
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

# make_environment NAME REQUIREMENT...: creates a virtual environment in the cache, unless it is up
# to date, and prints its folder.
make_environment() {
  local folder=$cache/$1 base
  shift
  # The .requirements file is written last, so that an interrupted install is repeated.
  if [[ $(cat "$folder/.requirements" 2>/dev/null) != "$*" || ! -x $folder/bin/python ]]; then
    base=$(find_base_python) || exit
    say "installing $* into $folder"
    [[ -x $folder/bin/pip ]] || "$base" -m venv --clear "$folder" >&2 || exit
    "$folder/bin/python" -m pip install --quiet "$@" >&2 || exit
    echo "$*" >"$folder/.requirements"
  fi
  echo "$folder"
}
