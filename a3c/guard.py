"""One thread per process. Hogwild's parallelism is its processes; thread pools on top only fight over the cores."""

import ctypes
import os
import re
import sys

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",  # in torch it overrides OMP_NUM_THREADS
    "OPENBLAS_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)

# With any of these, loading OpenMP binds the process to one core, and every child inherits that.
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def force_single_thread() -> None:
    """Limit this process and its children to one compute thread, whatever is set or imported already."""
    from threadpoolctl import threadpool_limits  # not at the top, since importing it sets a variable

    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    os.environ.pop("MKL_DOMAIN_NUM_THREADS", None)  # it would override MKL_NUM_THREADS in turn
    if cpus := cpus_before_binding():
        os.sched_setaffinity(0, cpus)
    for name in _BINDING_VARIABLES:
        os.environ.pop(name, None)
    # A library reads its variable when it loads, so those already loaded must be told directly.
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(1)


def cpus_before_binding() -> set[int]:
    """If OpenMP has bound this process already, return the CPUs that it had to choose from."""
    if not any(name in os.environ for name in _BINDING_VARIABLES):
        return set()
    with open("/proc/self/maps") as maps:  # noqa: PTH123 (this module stays light)
        libraries = set(re.findall(r"/.*/lib(?:g|i)?omp[^/\n]*$", maps.read(), re.MULTILINE))
    cpus: set[int] = set()
    for openmp in map(ctypes.CDLL, libraries):
        for place in range(openmp.omp_get_num_places()):
            members = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, members)
            cpus.update(members)
    return cpus


def verify_single_thread() -> None:
    """Raise RuntimeError, naming the culprits, unless everything in this process is limited to one thread."""
    from threadpoolctl import threadpool_info

    threads: dict[str, object] = {name: os.environ.get(name) for name in THREAD_VARIABLES}
    threads |= {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    if torch := sys.modules.get("torch"):
        threads["torch"] = torch.get_num_threads()
    if cv2 := sys.modules.get("cv2"):
        threads["OpenCV"] = cv2.getNumThreads()
    if culprits := {name: count for name, count in threads.items() if str(count) != "1"}:
        raise RuntimeError(f"this process should have one compute thread, but has {culprits}")
