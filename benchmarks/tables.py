"""Public tables, each as a frame of features and an outcome.

A `read_` function takes the folder that holds its file; docs/measurements.md gives the sources. The others read
tables that ship with scikit-learn.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import datasets

NOT_BASELINE = (
    "id death hospdead d.time slos charges totcst totmcst avtisst sfdm2 dnr dnrday surv2m surv6m prg2m prg6m"
)


def read_ctg(folder):
    """2,126 cardiotocograms by 21 measurements; suspect or pathological against normal."""
    table = pd.read_csv(folder / "ctg.csv")
    return table.drop(columns="NSP"), table["NSP"] > 1


def read_support(folder):
    """9,105 patients by 32 baseline columns, with text and gaps; death in hospital."""
    table = pd.read_csv(folder / "support2.csv")
    return table.drop(columns=NOT_BASELINE.split()), table["hospdead"]


def read_hiv(folder):
    """611 viruses by 832 columns, nearly all binary; sensitivity to VRC01."""
    table = pd.read_csv(folder / "hiv_vrc01.csv")
    return table.drop(columns="sens50"), table["sens50"]


def read_hiv_groups(folder):
    """The columns in each of the HIV table's 14 overlapping groups."""
    return pd.read_csv(folder / "hiv_vrc01_groups.csv").groupby("group")["feature"].apply(list).to_dict()


def read_srbct(folder):
    """63 tumours by 2,308 genes; four classes."""
    table = pd.read_csv(folder / "srbct_khan.csv.gz")
    return table.drop(columns="label"), table["label"]


def read_single_cells(folder):
    """909 cells by 12,653 genes, as log(1 + counts per 10,000); five cell lines."""
    table = pd.read_csv(folder / "sc_mixology.csv.gz")
    genes = table.columns.drop(["cell_line", "plate"])
    counts = table[genes].to_numpy(dtype=float)
    scaled = 10_000 * counts / counts.sum(axis=1, keepdims=True)
    return pd.DataFrame(np.log1p(scaled), columns=genes), table["cell_line"]


def breast_cancer():
    """569 tumours by 30 measurements; benign or not."""
    return datasets.load_breast_cancer(return_X_y=True, as_frame=True)


def diabetes():
    """442 patients by 10 measurements in their own units; progression after a year."""
    return datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)


def wine():
    """178 wines by 13 measurements; three cultivars."""
    return datasets.load_wine(return_X_y=True, as_frame=True)


def digits():
    """1,797 images by 64 pixels, three of them constant; ten digits."""
    return datasets.load_digits(return_X_y=True, as_frame=True)


IN_FOLDER = {
    "ctg": read_ctg,
    "support": read_support,
    "hiv": read_hiv,
    "srbct": read_srbct,
    "single_cells": read_single_cells,
}
BUNDLED = {table.__name__: table for table in (breast_cancer, diabetes, wine, digits)}


def read(name, folder=None):
    """Any of the tables, by its key in `IN_FOLDER` or `BUNDLED`."""
    return BUNDLED[name]() if name in BUNDLED else IN_FOLDER[name](folder)


@cache
def measurements(name, folder=None):
    """A table's nearly complete numeric columns with over five values, standardised, in the complete rows."""
    frame = read(name, folder)[0].select_dtypes("number")
    return stats.zscore(
        frame.loc[:, (frame.isna().mean() < 0.01) & (frame.nunique() > 5)].dropna().to_numpy(float)
    )
