"""The seam between Skyloupe and any image-text encoder."""

import platform
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from skyloupe.core.settings import Settings
from skyloupe.imagery.rendering import Pixels
from skyloupe.models.spec import EncoderInfo, EncoderSpec

Vectors = NDArray[np.float32]
T = TypeVar("T")
_pools = cache(ThreadpoolController)  # made late, as it sees only the libraries already loaded


class Runtime(Protocol):
    info: EncoderInfo
    batch_size: int
    workers: int

    def images(self, pictures: NDArray[np.uint8]) -> Vectors: ...
    def texts(self, texts: list[str]) -> Vectors: ...


class Encoder:
    """Turns pictures and texts into unit vectors in one space."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pool = ThreadPoolExecutor(runtime.workers, thread_name_prefix="skyloupe-encoder")
        self.info = runtime.info
        self.appetite = 4 * runtime.workers * runtime.batch_size
        """How many pictures it takes at a time to keep all its workers busy."""
        self.passes = 0
        """How many pictures have been encoded."""

    @classmethod
    def load(cls, settings: Settings, folder: Path) -> "Encoder":
        """Load the configured encoder on the fastest runtime. `folder` keeps its conversion."""
        spec = EncoderSpec(name=settings.encoder, checkpoint=settings.checkpoint)
        if device := torch_device(settings):
            from skyloupe.models.torch_runtime import TorchRuntime

            return cls(TorchRuntime(spec, device))
        from skyloupe.models.onnx_runtime import OnnxRuntime

        return cls(OnnxRuntime(spec, folder))

    def images(self, pictures: Iterable[Pixels]) -> Iterator[Vectors]:
        """For each picture of `info.side` pixels: its own vector, then one for each patch.

        Pictures are drawn from the iterable while earlier ones are being encoded.
        """
        for vectors in self._map(lambda batch: self._runtime.images(np.stack(batch)), pictures):
            self.passes += 1
            yield vectors

    def texts(self, texts: Iterable[str]) -> Iterator[Vectors]:
        return self._map(self._runtime.texts, texts)

    def _map(self, encode: Callable[[list[T]], Vectors], items: Iterable[T]) -> Iterator[Vectors]:
        pending: deque[Future[Vectors]] = deque()
        remaining = iter(items)
        while batch := list(islice(remaining, self._runtime.batch_size)):
            pending.append(self._pool.submit(encode, batch))
            if len(pending) > 2 * self._runtime.workers:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def quiet_blas() -> AbstractContextManager[object]:
    """Hold NumPy to one thread. Idle BLAS threads spin, on the cores that the models need."""
    limit: AbstractContextManager[object] = _pools().limit(limits=1, user_api="blas")
    return limit


def torch_device(settings: Settings) -> str | None:
    """The device to run torch on, or None where ONNX Runtime is to be used."""
    if settings.runtime == "onnx":
        return None
    device = best_device(settings.device)
    return device if settings.runtime == "torch" or device != "cpu" else None


def best_device(wanted: str) -> str:
    """Resolve `auto`. Importing torch costs seconds, so it is asked only where a GPU may be."""
    if wanted != "auto":
        return wanted
    if not shutil.which("nvidia-smi") and platform.system() != "Darwin":
        return "cpu"
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def unit(vectors: NDArray[np.floating]) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
