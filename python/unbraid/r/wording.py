"""Messages that name Python's classes and syntax, reworded for someone who types R."""

import re

from unbraid.explainers.choices import BASELINES, MAPS

_REWORDINGS = {
    **{rf"\b{explainer}\b": f'dfi(map = "{name}")' for name, explainer in MAPS.items()},
    **{rf"\b{explainer}\b": f'dfi(explainer = "{name}")' for name, explainer in BASELINES.items()},
    r"column_types=\{('[^']*'): ('\w+')\}": r"column_types = c(\1 = \2)",
    r"\bdata (?=has|must)": "background ",
    r"\bX and data\b": "data and background",
    r"(?<!['\"])\bX\b(?!['\"])": "data",
    r"\bSurvivalBrier\b": "loss_survival_brier",
    r"pass its predict_proba": "return probabilities",
    r"pass an estimator": "pass a formula and a learner",
    r"refit an estimator": "refit it",
    r"\bsimultaneous=True\b": "simultaneous = TRUE",
    r"\ba dict\b": "a named list",
    r"(?<=the first in row )\d+": lambda match: str(int(match[0]) + 1),
}


def in_r_terms(text: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return text
