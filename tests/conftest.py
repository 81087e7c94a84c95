import pytest

from a3c.guard import force_single_thread

force_single_thread()

# The tests run in two queues. Those that start the most processes share one, so that they never starve each other.
CROWDED = ("test_api", "test_faults", "test_ray")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group("crowded" if item.path.stem in CROWDED else "rest"))
