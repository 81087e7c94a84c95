#!/usr/bin/env bash
# Install what the tests need, and run them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
./install.sh dev
exec .venv/bin/python -m pytest --numprocesses 2 --dist loadgroup "$@"
