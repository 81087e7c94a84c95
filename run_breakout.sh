#!/usr/bin/env bash
# Train Breakout on every core that this process may use. Arguments go to `python -m a3c.train` as they are.
set -euo pipefail
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
"$here/install.sh"
exec "$here/.venv/bin/python" -m a3c.train "$@"
