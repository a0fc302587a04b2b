"""Ways to put each patch of a vision transformer into the space that it shares with text."""

import torch
from torch import Tensor, nn


class AttentionPoolHead(nn.Module):
    """SigLIP's pooling head, applied to the whole picture and to each patch alone.

    Alone, a patch gets all the attention, so its embedding is its value sent through the rest
    of the head. The query is a constant, so the keys fold into one small matrix.
    """

    keys: Tensor

    def __init__(
        self,
        query: Tensor,
        key_value_weight: Tensor,
        key_value_bias: Tensor,
        out: nn.Module,
        norm: nn.Module,
        mlp: nn.Module,
    ) -> None:
        super().__init__()
        heads, head_width = query.shape
        key_weight, value_weight = key_value_weight.detach().chunk(2)
        keys = torch.einsum("hd,hdw->hw", query.detach(), key_weight.view(heads, head_width, -1))
        self.register_buffer("keys", keys / head_width**0.5)
        self.value = nn.Linear(*value_weight.shape)
        self.value.load_state_dict({"weight": value_weight, "bias": key_value_bias.chunk(2)[1]})
        self.out, self.norm, self.mlp = out, norm, mlp

    def forward(self, hidden: Tensor) -> Tensor:
        values = self.value(hidden)
        attention = (self.keys @ hidden.mT).softmax(-1).mT
        pooled = (values.unflatten(-1, (len(self.keys), -1)) * attention[..., None]).sum(1)
        embedded: Tensor = self.out(torch.cat([pooled.flatten(1)[:, None], values], dim=1))
        refined: Tensor = self.mlp(self.norm(embedded))
        return embedded + refined


def clip_tokens(pooled: Tensor, last_values: Tensor) -> Tensor:
    """CLIP's class embedding, then each patch's own value in the last block (as in MaskCLIP)."""
    return torch.cat([pooled[:, None], last_values[:, 1:]], dim=1)
