/* Share numbered jobs among threads that last for one call, so that nothing is left to survive a fork or a pickle.
 * Python's own thread functions need no GIL. Its locks order all that a thread wrote before all that the caller reads.
 */
#pragma once
#include <Python.h>
#include <stdatomic.h>

enum { MOST_THREADS = 256 };

typedef struct {
    void (*run)(void *context, int job);
    void *context;
    int count;
    atomic_int taken;
} Jobs;

typedef struct {
    Jobs *jobs;
    PyThread_type_lock working;
} Thread;

static void take_jobs(Jobs *jobs) {
    for (int job; (job = atomic_fetch_add(&jobs->taken, 1)) < jobs->count;) jobs->run(jobs->context, job);
}

static void work(void *argument) {
    Thread *thread = argument;
    take_jobs(thread->jobs);
    PyThread_release_lock(thread->working);
}

static bool start(Thread *thread, Jobs *jobs) {
    *thread = (Thread){jobs, PyThread_allocate_lock()};
    if (!thread->working) return false;
    PyThread_acquire_lock(thread->working, WAIT_LOCK);
    if (PyThread_start_new_thread(work, thread) != (unsigned long)-1) return true;
    PyThread_free_lock(thread->working);
    return false;
}

/* The caller is one of the `count` threads, and lets go of the GIL. If no other can start, it does all the jobs. */
static void run_jobs(Jobs *jobs, int count) {
    Thread others[MOST_THREADS];
    int started = 0;
    while (started < count - 1 && started < MOST_THREADS && start(&others[started], jobs)) started++;
    PyThreadState *python = PyEval_SaveThread();
    take_jobs(jobs);
    while (started--) {
        PyThread_acquire_lock(others[started].working, WAIT_LOCK);
        PyThread_free_lock(others[started].working);
    }
    PyEval_RestoreThread(python);
}
