import signal

import pytest

from a3c.guard import force_single_thread
from a3c.processes.signals import STOP_SIGNALS

force_single_thread()

# The tests that start the most processes run one after another, so that they never starve each other.
CROWDED = ("test_api", "test_faults", "test_guests", "test_ray")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem in CROWDED:
            item.add_marker(pytest.mark.xdist_group("crowded"))


@pytest.fixture
def restored_signals():
    """For tests that call a command's `main`, which takes over the stop signals."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def retune(monkeypatch):
    """Change a recipe's defaults, as a later release might."""
    from a3c.config.recipes import RECIPES
    from a3c.trainers.registry import defaults_of
    from a3c.trials.design import _todays_defaults

    def forget():
        defaults_of.cache_clear()
        _todays_defaults.cache_clear()

    def change(recipe, **values):
        monkeypatch.setitem(RECIPES, recipe, RECIPES[recipe] | values)
        forget()

    yield change
    forget()
