"""Rewriting a transformer so that it computes the same, but loses less when it is put in int8.

ONNX Runtime picks one int8 scale for all of a layer's input, so a few large values round the rest
to zero. After a norm, some channels are the large ones; within an MLP, some tokens are.
"""

import torch
from torch import Tensor, nn

_MIGRATION = 0.6  # of the channels' differences in range, moved from the inputs to the weights


@torch.no_grad()
def prepare_for_int8(model: nn.Module, example: Tensor) -> None:
    for norm, (tokens, layers) in _normed_inputs(model, example).items():
        _even_out_channels(norm, tokens, layers)
    for parent in [*model.modules()]:
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and layer.in_features > layer.out_features:
                setattr(parent, name, _RowScaledLinear(layer))


class _RowScaledLinear(nn.Module):
    """An MLP's second layer, with each token brought to about -1..1 first."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        scale = tokens.amax(-1, keepdim=True).clamp(min=0.2)  # GELU gives nothing under -0.17
        product = nn.functional.linear(tokens * (1 / scale), self.weight) * scale
        return product if self.bias is None else product + self.bias


def _normed_inputs(
    model: nn.Module, example: Tensor
) -> dict[nn.LayerNorm, tuple[Tensor, set[nn.Linear]]]:
    """For each norm in a stack of like blocks, what it gives and the layers that take that."""
    stacks = (one for one in model.modules() if isinstance(one, nn.ModuleList | nn.Sequential))
    blocks = [b for one in stacks if len(one) > len({*map(type, one)}) == 1 for b in one]
    outputs: list[tuple[nn.LayerNorm, Tensor]] = []
    found: dict[nn.LayerNorm, tuple[Tensor, set[nn.Linear]]] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.LayerNorm) and layer.bias is not None:
            outputs.append((layer, output))
        elif isinstance(layer, nn.Linear) and outputs and inputs[0] is outputs[-1][1]:
            found.setdefault(outputs[-1][0], (inputs[0], set()))[1].add(layer)

    hooks = [layer.register_forward_hook(note) for block in blocks for layer in block.modules()]
    model(example)
    for hook in hooks:
        hook.remove()
    return found


def _even_out_channels(norm: nn.LayerNorm, tokens: Tensor, layers: set[nn.Linear]) -> None:
    """SmoothQuant (Xiao et al., 2023), after moving each channel's mean into the biases."""
    tokens = tokens.flatten(0, -2)
    mean = tokens.mean(0) * all(layer.bias is not None for layer in layers)
    spread = (tokens - mean).abs().amax(0)
    weights = torch.cat([layer.weight for layer in layers]).abs().amax(0)
    scale = (spread**_MIGRATION / (weights + 1e-6) ** (1 - _MIGRATION)).clamp(min=1e-5)
    norm.weight.div_(scale)
    norm.bias.sub_(mean).div_(scale)
    for layer in layers:
        if layer.bias is not None:
            layer.bias.add_(layer.weight @ mean)
        layer.weight.mul_(scale)
