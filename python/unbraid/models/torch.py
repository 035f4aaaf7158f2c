"""torch modules, scored in evaluation mode."""

from typing import Any

import numpy as np
from scipy import sparse

from unbraid._utils.arrays import Floats
from unbraid.models.base import CACHED_ROWS, Adapter


class Torch(Adapter):
    library = "torch"

    def __init__(self, module: Any, method: str | None = None) -> None:
        self.module = module
        if all(parameter.is_cpu for parameter in module.parameters()):
            self.batch_rows = CACHED_ROWS

    @classmethod
    def accepts(cls, model: object, method: str | None) -> bool:
        return method is None and super().accepts(model, method) and hasattr(model, "eval")

    @property
    def name(self) -> str:
        return type(self.module).__name__

    def predict(self, X: Any) -> Floats:
        import torch

        like = next((p for p in self.module.parameters() if p.is_floating_point()), torch.zeros(0))
        rows = np.asarray(X.toarray() if sparse.issparse(X) else X)
        embeds = any(
            isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag) for part in self.module.modules()
        )
        codes = embeds and rows.dtype.kind in "iu"
        inputs = torch.tensor(
            rows.astype(np.int64 if codes else np.float64), dtype=None if codes else like.dtype
        )
        modes = [(part, part.training) for part in self.module.modules()]
        try:
            self.module.eval()
            with torch.no_grad():
                predictions = self.module(inputs.to(like.device))
            if not isinstance(predictions, torch.Tensor):
                raise TypeError(
                    f"{self.name} returns a {type(predictions).__name__}, so several things; pass a function that "
                    "picks the prediction"
                )
            return predictions.double().cpu().numpy()
        finally:
            for part, training in modes:
                part.training = training
