"""What the rest of the package needs from a model."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from unbraid._utils.arrays import Floats
from unbraid.models.structure import Structure, Unsupported

# What a prediction is. "label" is a predicted class, as probabilities of 0 and 1; "risk" is a log hazard ratio.
Task = Literal["regression", "probability", "label", "risk", "unknown"]

CACHED_ROWS = 4096  # so few that a network's working arrays stay in cache


class Model:
    """A fitted model, or one that can be fitted."""

    task: Task = "unknown"
    fitted = True
    refittable = False
    takes_weights = False
    portable = True  # whether another process could use it
    concurrent = False  # whether it is scikit-learn throughout, so that threads may share its predict
    batch_rows = 1 << 20  # the most that it gains from in one call
    is_function = False  # nobody expects a function to be read, so its result needs no note that it was not
    takes_constants = False  # whether it can be fitted with a column that never varies

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def classes(self) -> np.ndarray | None:
        """The labels of the predicted probabilities, where the model knows them."""
        return None

    def predict(self, X: Any) -> Any:
        """For two classes, the second one's probability alone is enough."""
        raise NotImplementedError

    def probe(self, X: Any) -> Any:
        """What `predict` gives, by the library's quickest route for a few rows."""
        return self.predict(X)

    def fit(self, X: Any, y: Any, weights: Floats | None, seed: int, threads: int) -> "Model":
        """A new model fitted to these rows; this one is left as it is."""
        raise NotImplementedError

    def on_one_thread(self) -> "Model":
        """The same learner, for fits that run side by side: thread pools that compete can stall for minutes."""
        return self

    def structure(self) -> Structure:
        """The model as trees or coefficients, for the native evaluators."""
        raise Unsupported(f"{self.name} is not a linear model or tree ensemble that can be read")

    def at_horizon(self, horizon: float) -> "Model":
        """The model that predicts the probability of surviving past `horizon`."""
        return self


class Function(Model):
    is_function = True

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def predict(self, X: Any) -> Any:
        return self.function(X)


def library_of(thing: Any) -> set[str]:
    """The top-level packages that an object's class and its bases come from."""
    return {base.__module__.partition(".")[0] for base in type(thing).__mro__}
