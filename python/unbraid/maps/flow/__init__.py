"""The flow map. Only `field`, `solver`, `training` and `part` import torch."""
