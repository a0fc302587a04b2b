"""Sentence embeddings, for matching a phrase with labels and captions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skyloupe.core.errors import ModelError, one_line
from skyloupe.core.lazy import loaded_once
from skyloupe.core.progress import report
from skyloupe.models.encoder import Vectors


class SentenceEncoder:
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, texts: Sequence[str]) -> Vectors:
        vectors = self._model.encode(
            list(texts), normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, dtype=np.float32)

    @loaded_once
    def _model(self) -> Any:
        report(f"Loading {self.name}")
        from sentence_transformers import SentenceTransformer

        try:
            return SentenceTransformer(self.name, device="cpu")
        except (OSError, ValueError) as error:
            raise ModelError(f"Cannot load {self.name}: {one_line(error)}") from error
