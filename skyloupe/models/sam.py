"""SAM 2 in torch, cut down for many small objects. Every runtime runs or converts these modules.

The stock decoder attends to the whole picture for each point, which costs as much as 40 of ours:
here each point sees only the `WINDOW` x `WINDOW` patches about it.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from skyloupe.models.segmenter import PATCH_PX, SIDE, WINDOW
from skyloupe.models.torch_runtime import checked_device
from skyloupe.models.towers import loading

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PictureTower(nn.Module):
    """Maps an 8-bit picture to the decoder's three maps, finest first, and to patch vectors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        model, like = self.model, self.model.no_memory_embedding
        values = (pictures.to(like.dtype) / 255 - like.new_tensor(_MEAN)) / like.new_tensor(_STD)
        encoder, decoder = model.vision_encoder, model.mask_decoder
        stages = encoder.backbone(values.permute(0, 3, 1, 2)).intermediate_hidden_states
        _, coarse, middle, fine = encoder.neck(stages)[0]
        coarse = coarse + model.no_memory_embedding.view(-1, 1, 1)
        return decoder.conv_s0(fine), decoder.conv_s1(middle), coarse, stages[2]


class MaskTower(nn.Module):
    """Maps windows of those maps, and a point in each, to three masks and their predicted IoU."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, fine: Tensor, middle: Tensor, coarse: Tensor, points: Tensor
    ) -> tuple[Tensor, ...]:
        prompts = self.model.prompt_encoder
        # Positions keep the spacing that the model was trained on; stretched, it finds only parts.
        trained_px = prompts.input_image_size
        margin = (trained_px - WINDOW * PATCH_PX) / 2
        steps = ((torch.arange(WINDOW).to(points) + 0.5) * PATCH_PX + margin) / trained_px
        grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)
        positions = self.model.shared_image_embedding(grid).permute(2, 0, 1)[None]
        points = points[:, None, None] + margin - 0.5
        clicks, _ = prompts(points, torch.ones_like(points[..., 0], dtype=torch.long), None, None)
        no_mask = prompts.no_mask_embed.weight.view(1, -1, 1, 1)
        masks, ious, *_ = self.model.mask_decoder(
            coarse, positions, clicks, no_mask, True, [fine, middle]
        )
        return masks[:, 0], ious[:, 0]


def load_sam(name: str) -> tuple[PictureTower, MaskTower]:
    from transformers import Sam2Model

    with loading(f"segmenter {name}"):
        model, report = Sam2Model.from_pretrained(name, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError("it is not a SAM 2 model")
    return PictureTower(model).eval(), MaskTower(model).eval()


def example_inputs(pictures: PictureTower) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """Inputs for each tower, to trace it with."""
    picture = torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8)
    maps = zip(pictures(picture), (4 * WINDOW, 2 * WINDOW, WINDOW), strict=False)
    windows = [one[..., :side, :side].repeat(2, 1, 1, 1) for one, side in maps]
    return (picture,), (*windows, torch.ones(2, 2))


class TorchTower:
    """Runs a tower on arrays, in fp32."""

    def __init__(self, tower: nn.Module, device: str) -> None:
        self._device = checked_device(device)
        self._tower = tower.to(self._device)

    @torch.inference_mode()
    def __call__(self, *arrays: NDArray[np.generic]) -> list[NDArray[np.float32]]:
        outputs = self._tower(*(torch.tensor(array, device=self._device) for array in arrays))
        return [output.cpu().numpy() for output in outputs]
