"""The pretrained network that detectors and relation networks start from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from skyloupe.core.errors import ModelError
from skyloupe.models.towers import loading

BACKBONE = "timm/resnet18.a1_in1k"
WIDTHS = 64, 128, 256
_MEAN, _STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # ImageNet's


class Backbone(nn.Module):
    """ResNet-18 without its last stage. Gives maps at strides 4, 8 and 16."""

    def __init__(self, pretrained: bool = False) -> None:
        from torchvision.models import resnet18

        super().__init__()
        whole = resnet18()
        if pretrained:
            from huggingface_hub import hf_hub_download
            from safetensors.torch import load_file

            with loading(f"backbone {BACKBONE}"):
                whole.load_state_dict(load_file(hf_hub_download(BACKBONE, "model.safetensors")))
        self.stem = nn.Sequential(whole.conv1, whole.bn1, whole.maxpool, whole.relu)
        self.stages = nn.ModuleList([whole.layer1, whole.layer2, whole.layer3])

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """`pictures` is n x height x width x 3, from 0 to 255."""
        mean, std = (torch.tensor(values, device=pictures.device) for values in (_MEAN, _STD))
        maps = [self.stem(((pictures - mean) / std).permute(0, 3, 1, 2))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def weights_of(module: nn.Module) -> dict[str, NDArray[Any]]:
    return {name: values.detach().cpu().numpy() for name, values in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, NDArray[Any]], name: str) -> None:
    try:
        module.load_state_dict({key: torch.from_numpy(np.array(v)) for key, v in weights.items()})
    except RuntimeError:
        raise ModelError(f"The weights of the trained model '{name}' do not fit it.") from None
