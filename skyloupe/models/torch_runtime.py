"""The torch runtime: half precision on CUDA and MPS, plain fp32 on a CPU."""

import numpy as np
import torch
from numpy.typing import NDArray

from skyloupe.core.errors import ModelError, one_line
from skyloupe.models.spec import EncoderSpec
from skyloupe.models.towers import load_tokenizer, load_towers


class TorchRuntime:
    workers = 1

    def __init__(self, spec: EncoderSpec, device: str) -> None:
        self._device = checked_device(device)
        accelerated = self._device.type != "cpu"
        dtype, precision = (torch.float16, "fp16") if accelerated else (torch.float32, "fp32")
        towers = load_towers(spec)
        self._image = towers.image.to(self._device, dtype)
        self._text = towers.text.to(self._device, dtype)
        self._tokenize, _ = load_tokenizer(spec)
        self.info = towers.info.model_copy(update={"precision": precision})
        self.batch_size = 32 if accelerated else 8

    def images(self, pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
        return self._run(self._image, torch.from_numpy(pictures))

    def texts(self, texts: list[str]) -> NDArray[np.float32]:
        return self._run(self._text, torch.from_numpy(self._tokenize(texts)))

    @torch.inference_mode()
    def _run(self, tower: torch.nn.Module, batch: torch.Tensor) -> NDArray[np.float32]:
        return np.asarray(tower(batch.to(self._device)).cpu().numpy())


def checked_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError, ImportError) as error:
        raise ModelError(f"Cannot use the device '{name}': {one_line(error)}") from None
