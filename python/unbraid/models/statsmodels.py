"""statsmodels fits, with or without a formula."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from unbraid._utils.arrays import Floats
from unbraid._utils.messages import Message
from unbraid.data.outcomes import Outcome
from unbraid.models.base import Adapter, Model
from unbraid.models.structure import Coefficients, Link, Structure, identity

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("OLS", "WLS", "GLS", "RLM", "QuantReg", "PHReg"), identity),
    "Logit": special.expit,
    "Probit": special.ndtr,
    "Poisson": np.exp,
}


def _fit_quietly(model: Any) -> Any:
    is_talkative = type(model).__name__ in ("Logit", "Probit", "Poisson", "MNLogit")
    return model.fit(disp=False) if is_talkative else model.fit()


class Statsmodels(Adapter):
    library = "statsmodels"

    def __init__(self, model: Any, method: str | None = None) -> None:
        self.fitted = hasattr(model, "params")
        self.fit_result = model if self.fitted else _fit_quietly(model)  # that fit only supplies the design
        self.model, self.params = self.fit_result.model, np.asarray(self.fit_result.params)
        self.family = getattr(self.model, "family", None)
        binary = self.name in ("Logit", "Probit", "MNLogit") or type(self.family).__name__ == "Binomial"
        self.task = "risk" if self.name == "PHReg" else "probability" if binary else "regression"
        if any(np.any(getattr(self.model, name, None)) for name in ("offset", "exposure")):
            raise ValueError(
                Message(
                    "the statsmodels fit has an offset or exposure, which its predict would leave out; pass a "
                    "function that supplies it from a column of {X}, and hold that column with adjust="
                )
            )
        self.refittable = self.name in ("OLS", "GLM", "Logit", "Probit", "Poisson", "PHReg")

    @property
    def name(self) -> str:
        return type(self.model).__name__

    def design(self, X: Any) -> Floats:
        """The design matrix, with a row of NaN where the formula drops one."""
        if not hasattr(self.model, "formula"):
            names, constant = list(self.model.exog_names), self.model.data.const_idx
            if isinstance(X, pd.DataFrame) and set(X.columns) <= set(names):
                X = X[[name for name in names if name in X.columns]]
            design = np.asarray(X, dtype=np.float64)
            lacks_constant = constant is not None and design.shape[1] == len(names) - 1
            return np.insert(design, constant, 1.0, axis=1) if lacks_constant else design
        if not hasattr(X, "columns"):
            raise TypeError(
                Message("a statsmodels formula picks its columns by name, so {X} must be a data frame")
            )
        frame = X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else X.to_pandas()
        design = self.fit_result._transform_predict_exog(frame, transform=True)[0]
        return design[:, -self.model.exog.shape[1] :] if self.name == "PHReg" else design

    def predict(self, X: Any) -> Floats:
        design = self.design(X)
        return design @ self.params if self.name == "PHReg" else self.model.predict(self.params, design)

    def fit(self, X: Any, outcome: Outcome, weights: Floats | None, seed: int, threads: int) -> Model:
        y, options = outcome.values, {"family": self.family} if self.name == "GLM" else {}
        if self.task == "risk":
            y, options = y["time"], {"status": y["event"], "ties": self.model.ties}
        elif self.task == "probability" and len(outcome.classes) == 2:
            y = y == outcome.classes[1]
        refit = _fit_quietly(type(self.model)(np.asarray(y, dtype=np.float64), self.design(X), **options))
        fitted = copy.copy(self)
        fitted.fitted, fitted.params = True, np.asarray(refit.params)
        return fitted

    def structure(self) -> Structure:
        link = self.family.link.inverse if self.family is not None else _LINKS.get(self.name)
        if link is None:
            return super().structure()
        return Structure(Coefficients(self.params[:, None], np.zeros(1)), link, self.design)
