"""LoRA adapters for the multimodal model's language part, through peft."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from skyloupe.core.errors import needing_extra

with needing_extra("answerer"):
    from peft import (
        LoraConfig,
        get_peft_model,
        get_peft_model_state_dict,
        set_peft_model_state_dict,
    )

_RANK, _ALPHA = 16, 32  # ImageRAG gives the second
_LAYERS = r".*(text_model|language_model).*\.(q|k|v|o|gate|up|down)_proj"


def with_adapter(model: Any) -> Any:
    return get_peft_model(model, LoraConfig(r=_RANK, lora_alpha=_ALPHA, target_modules=_LAYERS))


def adapter_weights(model: Any) -> dict[str, NDArray[Any]]:
    found = get_peft_model_state_dict(model, save_embedding_layers=False)
    return {name: values.detach().float().cpu().numpy() for name, values in found.items()}


def merged(model: Any, weights: Mapping[str, NDArray[Any]]) -> Any:
    """The model with the adapter added into its own weights, so that it runs as fast."""
    adapted = with_adapter(model)
    if adapter_weights(adapted).keys() != weights.keys():
        raise ValueError("the answerer was trained on a model with other layers")
    set_peft_model_state_dict(adapted, {name: torch.tensor(one) for name, one in weights.items()})
    return adapted.merge_and_unload()
