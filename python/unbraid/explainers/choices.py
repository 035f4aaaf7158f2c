"""The words by which R and the command line choose an explainer and its map. Importing them loads nothing else."""

MAPS = {"gaussian": "OTExplainer", "sinkhorn": "EOTExplainer", "flow": "FlowExplainer"}
BASELINES = {
    "conditional": "ConditionalExplainer",
    "permutation": "PermutationExplainer",
    "loco": "LOCOExplainer",
}
MARGINALS = ("ranks", "linear")
MISSING = ("scored", "kept")
STRUCTURES = ("auto", "dense", "blocks")
EXPLAINERS = MAPS | BASELINES
