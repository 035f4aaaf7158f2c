"""Ctrl-C while R is the host.

An R interrupt is a long jump, and one that crosses Python's stack frames crashes the process. So the R package
suspends interrupts for the whole request, and allows them only inside the handlers that serve a model.
"""

import ctypes
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_get_native_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_native_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)


@contextmanager
def raising_keyboard_interrupt() -> Iterator[None]:
    """reticulate's handler in Python would wait for R. Its native one, which alerts both languages, stays."""
    native = _get_native_handler(signal.SIGINT)

    def install(handler: Any) -> Any:
        previous = signal.signal(signal.SIGINT, handler)
        _set_native_handler(signal.SIGINT, native)
        return previous

    previous = install(signal.default_int_handler)
    try:
        yield
    finally:
        install(previous or signal.default_int_handler)
