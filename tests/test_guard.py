import os
import subprocess
import sys

import pytest

HOSTILE = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "2")
IMPORTS = "import numpy, torch"
GUARD = "from a3c.guard import *; force_single_thread()"


def python(*lines):
    command = [sys.executable, "-c", "\n".join(lines)]
    return subprocess.run(command, env=os.environ | HOSTILE, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("order", [(GUARD, IMPORTS), (IMPORTS, GUARD)])
def test_one_thread_whatever_the_environment_and_the_order_of_imports(order):
    counts = "[torch.get_num_threads()] + [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]"
    done = python(*order, "import os, threadpoolctl", f"print(set({counts}), os.environ['OMP_NUM_THREADS'])")
    assert done.stdout == "{1} 1\n", done.stderr


def test_verification_names_what_has_more_threads():
    done = python(GUARD, IMPORTS, "verify_single_thread()", "torch.set_num_threads(2)", "verify_single_thread()")
    assert "line 5" in done.stderr
    assert "'torch': 2" in done.stderr


def test_importing_changes_no_global_state_and_each_package_stands_alone():
    done = python(
        "import os, signal, sys",
        "import envs; assert 'torch' not in sys.modules and 'a3c' not in sys.modules",
        "import torch",
        "state = lambda: (dict(os.environ), torch.get_num_threads(), signal.getsignal(2), signal.getsignal(15))",
        "before = state()",
        "import shared_optim; assert 'a3c' not in sys.modules",
        "import a3c, a3c.train, a3c.workers.worker; a3c.Config, a3c.load",
        "assert state() == before",
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("order", [(GUARD, IMPORTS), (IMPORTS, GUARD)])
def test_openmp_does_not_bind_the_run_to_one_core(order):
    done = python("import os; os.environ['OMP_PROC_BIND'] = 'close'", *order, "print(os.sched_getaffinity(0))")
    assert done.stdout == f"{os.sched_getaffinity(0)}\n", done.stderr
