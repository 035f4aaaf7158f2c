"""Feature importance with honest confidence intervals when features are correlated."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unbraid.explainers.gaussian import OTExplainer as OTExplainer
    from unbraid.result import Result as Result
    from unbraid.transport import PointCloud as PointCloud
    from unbraid.transport import sinkhorn as sinkhorn

__version__ = "0.1.0"

# Names load on first use, so that the command line can answer --help without importing NumPy.
_HOMES = {
    "OTExplainer": "explainers.gaussian",
    "Result": "result",
    "sinkhorn": "transport",
    "PointCloud": "transport",
}
_MODULES = ("datasets", "losses")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"unbraid.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
    return getattr(importlib.import_module(f"unbraid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
