#!/usr/bin/env bash
# Make .venv with the tested versions and this checkout in it. Does nothing if that is up to date.
# Usage: ./install.sh [EXTRAS]    (extras from setup.cfg; PYTHON names the interpreter)
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
extra=${1:-tensorboard,plot,video}

# Jobs of one batch may all arrive here at once.
# NFS locks only a file that is open for writing.
if command -v flock >/dev/null && [[ -w . ]]; then exec 9>>.install.lock && flock 9 || true; fi

# The path is part of it, since a virtual environment does not survive a move.
sources=(envs/include/* envs/atari/preprocessing/* envs/atari/console/core/* a3c/engines/native/kernels/*)
digest=$({ pwd -P; cat setup.cfg setup.py constraints.txt "${sources[@]}"; } | sha256sum)
built=(envs/atari/_frames*.so envs/atari/console/_core*.so a3c/engines/native/_kernels*.so)
stamp=.venv/installed-$extra
if [[ -f $stamp && $(<"$stamp") == "$digest" && -f ${built[0]} && -f ${built[1]} && -f ${built[2]} ]]; then exit 0; fi

if ! .venv/bin/python -m pip --version &>/dev/null; then
    python=
    for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' &>/dev/null; then python=$candidate && break; fi
    done
    if [[ -z $python ]]; then
        echo "error: hogwild-a3c needs Python 3.11 or later: install it, or name it in the variable PYTHON" >&2
        exit 2
    fi
    "$python" -m venv .venv >&2
fi
echo "installing into $PWD/.venv; the first time takes a few minutes" >&2
.venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[$extra]" >&2
echo "$digest" >"$stamp"
