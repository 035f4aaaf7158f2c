"""torch modules, scored in evaluation mode."""

from typing import Any

import numpy as np
from scipy import sparse

from unbraid.models.base import CACHED_ROWS, Model, library_of


def adapt(model: Any, method: str | None) -> Model | None:
    return (
        TorchModule(model)
        if method is None and "torch" in library_of(model) and hasattr(model, "eval")
        else None
    )


class TorchModule(Model):
    def __init__(self, module: Any) -> None:
        self.module = module
        if all(parameter.is_cpu for parameter in module.parameters()):
            self.batch_rows = CACHED_ROWS

    @property
    def name(self) -> str:
        return type(self.module).__name__

    def predict(self, X: Any) -> Any:
        import torch

        like = next((p for p in self.module.parameters() if p.is_floating_point()), torch.zeros(0))
        rows = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)
        modes = [(part, part.training) for part in self.module.modules()]
        try:
            self.module.eval()
            with torch.no_grad():
                return (
                    self.module(torch.tensor(rows, dtype=like.dtype, device=like.device))
                    .double()
                    .cpu()
                    .numpy()
                )
        finally:
            for part, training in modes:
                part.training = training
