"""Draws docs/figure.png: `python benchmarks/readme_figure.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

from unbraid import ConditionalExplainer, OTExplainer, compare
from unbraid.plots import plot_comparison

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
forest = RandomForestClassifier(200, min_samples_leaf=3)
results = {"disentangled": OTExplainer(forest)(X, y), "conditional": ConditionalExplainer(forest)(X, y)}
leaders = results["disentangled"].conf_int().nsmallest(14, "ranking").index
table = compare(results, multitest_method="holm")

figure = plt.figure(figsize=(12, 5.2), layout="constrained")
left, right = (part.add_subplot() for part in figure.subfigures(1, 2, wspace=0.04, width_ratios=(1.15, 1)))
plot_comparison(table.loc[leaders], ax=left)
left.set_title("Breast cancer: the 14 leading features of 30", loc="left", fontsize=11)
left.set_xlabel("Importance (log loss) with 95% interval\nFilled: above 0 after Holm's correction")
results["disentangled"].plot_weights(features=leaders, ax=right)
figure.savefig(Path(__file__).parents[1] / "docs" / "figure.png", dpi=110)
