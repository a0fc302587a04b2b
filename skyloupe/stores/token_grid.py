"""One window's vectors, compressed to about 31 kB."""

from dataclasses import dataclass
from math import isqrt
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy.linalg import eigh

from skyloupe.models.encoder import Vectors

# A window shows only so many different things. The directions dropped are mostly noise:
# this rank locates objects about as well as the full tokens do.
_RANK = 24


@dataclass(frozen=True)
class TokenGrid:
    """Patch vectors as `mean + weights @ basis`, beside the vector of the whole window."""

    pooled: NDArray[np.float16]
    mean: NDArray[np.float16]
    weights: NDArray[np.float16]
    basis: NDArray[np.int8]

    @classmethod
    def compress(cls, encoded: Vectors) -> Self:
        pooled, tokens = encoded[0], encoded[1:]
        mean = tokens.mean(0)
        centred, count = tokens - mean, len(tokens)
        _, weights = eigh(centred @ centred.T, subset_by_index=(max(count - _RANK, 0), count - 1))
        basis = weights.T @ centred
        peak = np.abs(basis).max(1) + 1e-9
        return cls(
            pooled.astype(np.float16),
            mean.astype(np.float16),
            (weights * peak).astype(np.float16, order="C"),
            (basis * (127 / peak[:, None])).round().astype(np.int8),
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**safetensors.numpy.load(data))

    def to_bytes(self) -> bytes:
        return bytes(safetensors.numpy.save(vars(self)))

    def tokens(self) -> Vectors:
        """Rows x columns x width."""
        tokens = self.weights.astype(np.float32) @ self.basis.astype(np.float32) / 127 + self.mean
        return np.asarray(tokens, np.float32).reshape(isqrt(len(tokens)), -1, len(self.mean))

    def similarity(self, queries: Vectors) -> Vectors:
        """The cosine of each patch with each query: rows x columns x queries."""
        along_basis = self.basis.astype(np.float32) @ queries.T / 127
        cosines = self.weights.astype(np.float32) @ along_basis + queries @ self.mean
        side = isqrt(len(cosines))
        return np.asarray(cosines, dtype=np.float32).reshape(side, side, -1)
