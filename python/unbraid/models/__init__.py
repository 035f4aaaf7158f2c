"""Adapters from model libraries. None of them imports a library that the user has not already loaded."""

from typing import Any

from unbraid.models import statsmodels, torch
from unbraid.models.base import Function, Model, library_of
from unbraid.models.estimators import adapt_estimator

__all__ = ["Model", "adapt"]

# Each returns None for a model that is not its own.
_ADAPTERS = (statsmodels.adapt, torch.adapt, adapt_estimator)


def adapt(model: Any) -> Model:
    """Wraps an estimator, a fitted model, one of their bound prediction methods, or a function."""
    if isinstance(model, Model):
        return model
    if "rpy2" in library_of(model):
        from unbraid.r.host import r_model

        return r_model(model)
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}; pass an instance, such as {model.__name__}()")
    owner, method = model, None
    if getattr(model, "__name__", None) in ("predict", "predict_proba") and hasattr(model, "__self__"):
        owner, method = model.__self__, model.__name__
    for adapter in _ADAPTERS:
        if (adapted := adapter(owner, method)) is not None:
            return adapted
    if not callable(model):
        raise TypeError(
            f"model must have a predict method or be a function of X, but it is a {type(model).__name__}"
        )
    return Function(model)
