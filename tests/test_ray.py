"""Ray asks cloud metadata addresses where it is, unless the home folder has a cluster's config. So each test gives it
such a home, and a network of its own that has only loopback.
"""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from live import ENVIRONMENT

import a3c
from a3c.cluster.connection import connect

# Raise the loopback interface (SIOCSIFFLAGS), then become the command.
LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 0x49))
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


@pytest.fixture
def isolated(tmp_path):
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs the extra `ray`")
    prefixes = (["unshare", *how, "--net", sys.executable, "-c", LOOPBACK] for how in ([], ["--map-root-user"]))
    if not (prefix := next((p for p in prefixes if not subprocess.run([*p, "-c", ""]).returncode), None)):
        pytest.skip("cannot make a network namespace here, and Ray must not start without one")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("cluster_name: local\n")
    variables = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    # A dead node is noticed in 5 s, not 30.
    variables |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_failure_threshold": "4"}
    options = {"cwd": tmp_path, "env": ENVIRONMENT | variables, "capture_output": True, "text": True, "timeout": 600}
    return lambda *words: subprocess.run([*prefix, *words], **options)


@pytest.mark.slow
def test_a_sweep_spreads_over_two_nodes_and_impala_outlives_one(isolated):
    done = isolated(Path(__file__).with_name("two_nodes.py"))
    assert (done.returncode, "reached 475" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("listening", [7001, 7002])
def test_an_address_that_does_not_answer_gets_one_message(isolated, tmp_path, listening):
    script = f"""
import socket, sys, a3c.cluster.connection as connection, a3c.sweep
connection._ANSWER_SECONDS = 3
mute = socket.create_server(("127.0.0.1", {listening}))
sys.exit(a3c.sweep.main(["--ray", "127.0.0.1:7001"]))
"""
    done = isolated("-c", script)
    assert (done.returncode, done.stderr.count("\n"), (tmp_path / "runs").exists()) == (2, 1, False)
    assert done.stderr.startswith("error: cannot join Ray at 127.0.0.1:7001")


def test_without_ray_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(a3c.BadInput, match=r"this needs ray.*\[ray\]"):
        connect("local")
