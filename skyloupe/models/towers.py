"""The one definition of an encoder, in torch. Every runtime runs or converts these modules."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from skyloupe.core.errors import ModelError, one_line
from skyloupe.models.dense import AttentionPoolHead, clip_tokens
from skyloupe.models.spec import EncoderInfo, EncoderSpec

Tokenize = Callable[[list[str]], NDArray[np.int64]]


class ImageTower(nn.Module):
    """Maps 8-bit pictures (n x side x side x 3) to unit vectors (n x (1 + tokens) x width).

    Row 0 is the model's own embedding of the picture. The rest are its patches in reading
    order, in the same space, so that one pass gives a map of where a phrase matches.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        parts: Sequence[nn.Module],
        embed: Callable[[Tensor], Tensor],
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.parts, self.embed = nn.ModuleList(parts), embed
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        values = (pictures.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std
        return normalize(self.embed(values).float(), dim=-1)


class TextTower(nn.Module):
    """Maps padded token ids to unit vectors."""

    def __init__(self, parts: Sequence[nn.Module], embed: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.parts, self.embed = nn.ModuleList(parts), embed

    def forward(self, ids: Tensor) -> Tensor:
        return normalize(self.embed(ids).float(), dim=-1)


@dataclass
class Towers:
    image: ImageTower
    text: TextTower
    info: EncoderInfo


def load_towers(spec: EncoderSpec) -> Towers:
    """Load pretrained weights, or raise `ModelError`: never a model with random weights."""
    with loading(f"encoder {spec}"):
        load = _from_open_clip if spec.is_open_clip else _from_transformers
        model, image, text, side = load(spec)
    digest = xxhash.xxh3_64()
    for weights in (*image.parameters(), *text.parameters(), image.mean, image.std):
        digest.update(weights.detach().flatten()[:4096].float().numpy().tobytes())
    scale = model.logit_scale.exp().item()
    info = EncoderInfo(name=str(spec), weights=digest.hexdigest(), side=side, logit_scale=scale)
    return Towers(image.eval().requires_grad_(False), text.eval().requires_grad_(False), info)


def load_tokenizer(spec: EncoderSpec) -> tuple[Tokenize, Any]:
    """A function from texts to padded ids, and its `tokenizers.Tokenizer` if it is only that."""
    if spec.is_open_clip:
        import open_clip
        from huggingface_hub import snapshot_download

        name = spec.name
        with loading(f"encoder {spec}"):
            if name.startswith("hf-hub:"):
                # By name, transformers asks for a config.json that open_clip's repositories lack.
                files = ["*.json", "*.txt", "*.model"]
                folder = snapshot_download(name.removeprefix("hf-hub:"), allow_patterns=files)
                name = f"local-dir:{folder}"
            tokenizer = open_clip.get_tokenizer(name)
        return lambda texts: tokenizer(texts).numpy(), None

    from transformers import AutoConfig, AutoTokenizer

    with loading(f"encoder {spec}"):
        tokenizer = AutoTokenizer.from_pretrained(spec.name)
        length = AutoConfig.from_pretrained(spec.name).text_config.max_position_embeddings

    def tokenize(texts: list[str]) -> Any:
        padded = tokenizer(texts, padding="max_length", truncation=True, max_length=length)
        return np.array(padded.input_ids, dtype=np.int64)

    tokenize([""])  # leaves the padding and truncation set on the backend
    return tokenize, getattr(tokenizer, "backend_tokenizer", None)


@contextmanager
def loading(model: str) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # the hub, the file readers and both libraries each have their own
        raise ModelError(f"Cannot load the {model}: {one_line(error)}") from error


def _from_transformers(spec: EncoderSpec) -> tuple[Any, ImageTower, TextTower, int]:
    from transformers import AutoConfig, AutoImageProcessor, AutoModel

    family = AutoConfig.from_pretrained(spec.name).model_type
    if family not in ("siglip", "clip"):
        raise ModelError(f"The encoder {spec} is a {family} model; use a SigLIP or CLIP one.")
    model, loading = AutoModel.from_pretrained(
        spec.name, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(loading["missing_keys"]):
        raise ModelError(f"The encoder {spec} lacks {len(missing)} weights, such as {missing[0]}.")
    vision, text = model.vision_model, model.text_model

    if family == "siglip":
        pool, attention = vision.head, vision.head.attention
        width = attention.embed_dim
        weight, bias = attention.in_proj_weight, attention.in_proj_bias
        query = linear(pool.probe, weight[:width], bias[:width]).view(attention.num_heads, -1)
        head: nn.Module = AttentionPoolHead(
            query, weight[width:], bias[width:], attention.out_proj, pool.layernorm, pool.mlp
        )
        vision.use_head = False
        text_head: nn.Module = nn.Identity()

        def embed(values: Tensor) -> Any:
            return head(vision(values).last_hidden_state)
    else:
        head, text_head = model.visual_projection, model.text_projection

        def embed(values: Tensor) -> Any:
            out, last = vision(values, output_hidden_states=True), vision.encoder.layers[-1]
            own = last.self_attn.v_proj(last.layer_norm1(out.hidden_states[-2]))
            tokens = vision.post_layernorm(last.self_attn.out_proj(own))
            return head(clip_tokens(out.pooler_output, tokens))

    processor = AutoImageProcessor.from_pretrained(spec.name)
    return (
        model,
        ImageTower([vision, head], embed, processor.image_mean, processor.image_std),
        TextTower([text, text_head], lambda ids: text_head(text(ids).pooler_output)),
        model.config.vision_config.image_size,
    )


def _from_open_clip(spec: EncoderSpec) -> tuple[Any, ImageTower, TextTower, int]:
    try:
        import open_clip
    except ImportError:
        raise ModelError(f"The encoder {spec} needs Skyloupe's 'open-clip' extra.") from None
    if not spec.checkpoint and ":" not in spec.name:
        raise ModelError(
            f"The encoder {spec} names no weights: set checkpoint to a file or an open_clip tag."
        )
    # Unlike create_model_and_transforms, this raises when there are no weights.
    model = open_clip.create_model_from_pretrained(
        spec.name, spec.checkpoint, return_transform=False
    )
    visual, config = model.visual, open_clip.get_model_preprocess_cfg(model)
    parts = [visual]

    if pool := getattr(getattr(visual, "trunk", None), "attn_pool", None):
        query = pool.q(pool.latent).view(pool.num_heads, -1)
        head = AttentionPoolHead(
            query, pool.kv.weight, pool.kv.bias, pool.proj, pool.norm, pool.mlp
        )
        parts.append(head)

        def embed(values: Tensor) -> Any:
            return visual.head(head(visual.trunk.forward_features(values)))
    elif hasattr(visual, "class_embedding") and visual.attn_pool is None:

        def embed(values: Tensor) -> Any:
            hidden = visual._embeds(values)
            *early, last = visual.transformer.resblocks
            for block in early:
                hidden = block(hidden)
            weight, bias = last.attn.in_proj_weight.chunk(3), last.attn.in_proj_bias.chunk(3)
            own = linear(last.ln_1(hidden), weight[2], bias[2])
            tokens = visual.ln_post(last.attn.out_proj(own))
            return clip_tokens(visual._pool(last(hidden))[0], tokens) @ visual.proj
    else:
        raise ModelError(f"The encoder {spec} is not a CLIP or SigLIP vision transformer.")

    del model.visual  # so that the text tower does not carry it
    image = ImageTower(parts, embed, config["mean"], config["std"])
    return model, image, TextTower([model], model.encode_text), int(np.max(config["size"]))
