"""Requests to the R function that serves a model (`new_server` in R/server.R)."""

import threading
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from unbraid.r import wire


class RError(RuntimeError):
    """An error in R, with R's own message."""


class RWarning(UserWarning):
    """A warning from R."""


class Link:
    def __init__(self, exchange: Callable[[bytearray], Any]) -> None:
        self.exchange, self.thread = exchange, threading.get_ident()
        self.released: list[int] = []  # models that R may forget; they go with the next request

    def ask(self, action: str, **arguments: Any) -> Any:
        if threading.get_ident() != self.thread:
            raise RuntimeError("R runs on one thread, so an R model cannot be used from others")
        released = [self.released.pop() for _ in range(len(self.released))]
        reply = wire.loads(self.exchange(wire.dumps({"action": action, "released": released, **arguments})))
        if "interrupted" in reply:
            raise KeyboardInterrupt
        if "error" in reply:
            raise RError(reply["error"][0])
        for message in reply["warnings"]:
            warnings.warn(message, RWarning, stacklevel=2)
        return reply["value"]

    def __reduce__(self) -> NoReturn:
        raise TypeError("an R model lives in this process's R, and cannot be sent to another process")
