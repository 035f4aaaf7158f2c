"""Python as R's host, through rpy2. The R package need not be installed."""

from functools import cache
from pathlib import Path
from typing import Any

from unbraid.models.base import Model
from unbraid.r import wire
from unbraid.r.link import Link
from unbraid.r.model import RModel


def r_model(model: Any, **predict_args: Any) -> Model:
    """An R model or prediction function, with further arguments for its `predict`, such as glmnet's `s`.

    Without such arguments, an explainer takes the rpy2 object itself.
    """
    r = _interface()
    if not isinstance(model, r.Sexp):
        raise TypeError(
            f"an R model must be an rpy2 object, not {type(model).__name__}; "
            "fetch it outside any converter, such as pandas2ri, that turns R lists into Python's"
        )
    server = _bridge()["serve_to_python"](model, _raw(wire.dumps(predict_args)))
    return RModel.served_by(Link(lambda message: bytes(server(_raw(message)).memoryview())))


def to_r(value: Any) -> Any:
    """A dict, or a record with a class, as an `rpy2.robjects` list."""
    r = _interface()
    from rpy2.robjects.vectors import ListVector

    r.baseenv["requireNamespace"]("unbraid", quietly=True)  # its methods, where it is installed
    return ListVector(r.baseenv["unserialize"](_raw(wire.dumps(value))))


@cache
def _interface() -> Any:
    """rpy2's low-level interface, which ignores whatever conversion rules the user has set."""
    try:
        from rpy2 import rinterface
    except ModuleNotFoundError as error:
        raise ImportError("this needs R and rpy2: pip install 'unbraid[r]'") from error
    rinterface.initr()
    return rinterface


@cache
def _bridge() -> Any:
    """An R environment with the R package's own code for serving models."""
    base = _interface().baseenv
    environment = base["new.env"](parent=base)
    for path in sorted((Path(__file__).parent / "R").glob("*.R")):
        base["sys.source"](str(path), envir=environment)
    return environment


def _raw(message: bytearray) -> Any:
    return _interface().ByteSexpVector.from_memoryview(memoryview(message))
