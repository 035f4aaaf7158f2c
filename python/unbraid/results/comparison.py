"""Several results side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from unbraid.results.result import Result


def compare(results: Mapping[str, Result] | Sequence[Result], **options: Any) -> pd.DataFrame:
    """Lines up `conf_int(**options)` of several results by feature.

    Parameters
    ----------
    results : dict or list of Result
        A list is named by its explainers. All must have the same features or groups, in any order.

    Returns
    -------
    DataFrame
        Indexed by feature, with columns (name, statistic). The p-values are one-sided unless `alternative` is
        "two-sided"; `attrs["alternative"]` records which.

    Examples
    --------
    >>> from unbraid import ConditionalExplainer, OTExplainer
    >>> from unbraid.datasets import linear_blocks
    >>> study = linear_blocks(d=3, random_state=0)
    >>> both = [kind(study.model, cv="prefit")(study.X, study.y) for kind in (OTExplainer, ConditionalExplainer)]
    >>> compare(both).xs("reject_null", axis=1, level="statistic").loc["x2"].to_dict()
    {'OT': True, 'Conditional': False}
    """
    listed = list(results.values() if isinstance(results, Mapping) else results)
    if not listed or not all(isinstance(result, Result) for result in listed):
        raise TypeError(
            "compare takes a dict or list of results, which explainers return when they are called"
        )
    own_names = [result.settings.explainer.removesuffix("Explainer") for result in listed]
    names = list(results) if isinstance(results, Mapping) else own_names
    if len(set(names)) < len(names):
        raise ValueError("two results come from the same explainer; pass a dict that names them")
    tables = [result.conf_int(**options) for result in listed]
    for name, table in zip(names, tables, strict=True):
        if len(unshared := table.index.symmetric_difference(tables[0].index, sort=False)):
            raise ValueError(f"only one of {names[0]!r} and {name!r} has the feature {unshared[0]!r}")
    aligned = [table.loc[tables[0].index] for table in tables]
    comparison = pd.concat(aligned, axis=1, keys=names, names=["method", "statistic"])
    comparison.attrs = tables[0].attrs
    return comparison
