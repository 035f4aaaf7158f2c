"""The words by which R and the command line choose an explainer."""

MAPS = {"gaussian": "OTExplainer", "sinkhorn": "EOTExplainer", "flow": "FlowExplainer"}
BASELINES = {
    "conditional": "ConditionalExplainer",
    "permutation": "PermutationExplainer",
    "loco": "LOCOExplainer",
}
EXPLAINERS = MAPS | BASELINES
