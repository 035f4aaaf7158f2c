import _thread
import signal
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture
def corners():
    """The four rows (±1, ±1), 50 times over. Under x1 + 2 x2 their importance is exactly (1, 4)."""
    return np.tile([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]], (50, 1))


@pytest.fixture
def ctrl_c():
    """Presses it shortly after being called. The timer's thread also shows that the GIL is released."""
    # A background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, before)
