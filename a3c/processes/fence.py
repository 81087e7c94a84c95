"""Order this process's accesses to shared memory, on processors that may reorder them, such as ARM's."""

import threading

_lock = threading.Lock()


def fence() -> None:
    """Complete every earlier read and write before any later one.

    A writer calls it between a state's words and its count, and a reader between the count and the words.
    """
    # Python has no fence of its own, but nothing may cross a lock's release that is followed by its acquisition.
    # On ARM too: those are a store-release and an acquiring exchange, which ARMv8 keeps in order.
    with _lock:
        pass
    with _lock:
        pass
