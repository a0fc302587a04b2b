"""Text vectors kept on disk, so that a known phrase never loads its model."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from skyloupe.core.progress import report
from skyloupe.models.encoder import Vectors
from skyloupe.stores.database import Shelf


class TextVectors:
    def __init__(
        self,
        encode: Callable[[Sequence[str]], Iterable[Vectors]],
        key: Callable[[], str],
        folder: Path,
    ) -> None:
        """`key` names the model's weights."""
        self._encode, self.key, self._folder = encode, key, folder

    def __call__(self, texts: Sequence[str]) -> Vectors:
        known = self._shelf().get_many(texts)
        missing = [text for text in dict.fromkeys(texts) if text not in known]
        fresh: dict[str, bytes] = {}
        for text, vector in zip(missing, self._encode(missing), strict=True):
            fresh[text] = vector.tobytes()
            report("Learning the words", len(fresh), len(missing))
        if fresh:
            self._shelf().put(fresh)
        known |= fresh
        return np.stack([np.frombuffer(known[text], dtype=np.float32) for text in texts])

    def _shelf(self) -> Shelf:
        return Shelf(self._folder / "words" / f"{self.key()}.sqlite")
