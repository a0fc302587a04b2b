"""Sentence embeddings, for matching a phrase with labels and captions."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from skyloupe.core.errors import ModelError, one_line
from skyloupe.core.lazy import loaded_once
from skyloupe.core.progress import report
from skyloupe.models.encoder import Vectors
from skyloupe.models.spec import revision

_BATCH = 256


class SentenceEncoder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()  # its tokenizer refuses a second thread

    def __call__(self, texts: Sequence[str]) -> Iterator[Vectors]:
        for start in range(0, len(texts), _BATCH):
            with self._lock:
                vectors = self._model.encode(
                    list(texts[start : start + _BATCH]),
                    normalize_embeddings=True,
                    show_progress_bar=False,
                )
            yield from np.asarray(vectors, dtype=np.float32)

    def key(self) -> str:
        """Vectors are compared only with others that share this."""
        return xxhash.xxh3_64_hexdigest(f"{self.name}@{revision(self.name)}".encode())

    @loaded_once
    def _model(self) -> Any:
        report(f"Loading {self.name}")
        from sentence_transformers import SentenceTransformer

        try:
            return SentenceTransformer(self.name, device="cpu")
        except (OSError, ValueError) as error:
            raise ModelError(f"Cannot load {self.name}: {one_line(error)}") from error
