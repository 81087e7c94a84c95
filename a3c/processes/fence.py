"""Order this process's accesses to shared memory, on processors that may reorder them, such as ARM's."""

import threading

_lock = threading.Lock()


def fence() -> None:
    """Complete every earlier read and write before any later one. Call it between a state's words and its count."""
    # Python has no fence of its own, but nothing may cross a lock's release that is followed by its acquisition.
    with _lock:
        pass
    with _lock:
        pass
