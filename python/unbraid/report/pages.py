"""A result as HTML: a self-contained page, or a notebook cell."""

from functools import cache
from typing import Any

import jinja2
import pandas as pd

from unbraid.results.result import Result
from unbraid.results.summary import monte_carlo_share
from unbraid.results.wording import describe_loss, describe_test, number_format, printable

_PAGE_ROWS = 300
_CELL_ROWS = 15


def render_page(result: Result, title: str, alpha: float, options: dict[str, Any]) -> str:
    """With `groups` among the options of `conf_int`, the page shows the groups and then the features."""
    from unbraid.plots.images import report_images

    selections = [options]
    if options.get("groups") is not None:
        selections.append(options | {"groups": None})
    tables = [_table(result.conf_int(alpha, **chosen), alpha, chosen, _PAGE_ROWS) for chosen in selections]
    return _template("page.html").render(
        title=title,
        result=result,
        tables=tables,
        images=report_images(result, alpha, selections),
        noise=monte_carlo_share(result.mc_se, result.se_X),
    )


def render_cell(result: Result) -> str:
    return _template("cell.html").render(result=result, table=_table(result.conf_int(), 0.05, {}, _CELL_ROWS))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unbraid.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
    )
    environment.globals["describe_loss"] = describe_loss
    return environment


def _template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


def _table(frame: pd.DataFrame, alpha: float, options: dict[str, Any], most: int) -> dict[str, Any]:
    shown, adjusted = frame.sort_values("ranking").iloc[:most], "pvalue_adj" in frame
    number = number_format(float(shown[["ci_lower", "ci_upper"]].abs().to_numpy().max()))
    rows = [
        {
            "rank": row["ranking"],
            "name": name,
            "numbers": [number(row[column]) for column in ("score", "se", "ci_lower", "ci_upper")],
            "pvalue": _pvalue_text(row["pvalue_adj" if adjusted else "pvalue"]),
            "rejected": row["reject_null"],
        }
        for name, row in zip(shown.index, shown.to_dict("records"), strict=True)
    ]
    kind = str(frame.index.name)
    return {
        "kind": "latent" if kind == "feature" and options.get("target") == "Z" else kind,
        "rows": rows,
        "total": len(frame),
        "rejected": int(frame["reject_null"].sum()),
        "level": f"{100 * (1 - alpha):g}%",
        "adjusted": adjusted,
        "one_sided": options.get("alternative") != "two-sided",
        "test": describe_test(alpha, options),
    }


def _pvalue_text(pvalue: float) -> str:
    return "<0.0001" if pvalue < 1e-4 else f"{pvalue:.4f}"
