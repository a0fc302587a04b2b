"""Converts a model to ONNX, once. Each tower gets a process, so that its memory is freed.

python -m skyloupe.models.export text|image|segmenter SPEC_JSON FOLDER
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import opset23 as op
from torch import Tensor, nn

from skyloupe.core.errors import SkyloupeError
from skyloupe.models import onnx_runtime
from skyloupe.models.int8 import prepare_for_int8
from skyloupe.models.sam import example_inputs, load_sam
from skyloupe.models.spec import EncoderSpec
from skyloupe.models.towers import ImageTower, load_tokenizer, load_towers

_MIN_INT8_COSINE = 0.96  # to fp32; an encoder that falls short keeps fp32


def export_text(spec: EncoderSpec, folder: Path) -> None:
    tower = load_towers(spec).text
    tokenize, portable_tokenizer = load_tokenizer(spec)
    if portable_tokenizer:
        portable_tokenizer.save(str(folder / onnx_runtime.TOKENIZER), pretty=False)
    _write(tower, (torch.from_numpy(tokenize(["a ship"])),), folder / onnx_runtime.TEXT)


def export_image(spec: EncoderSpec, folder: Path) -> None:
    towers, path = load_towers(spec), folder / onnx_runtime.IMAGE
    pictures, info = torch.from_numpy(_blocks(towers.info.side, 3)), towers.info
    if _write_in_int8(towers.image, pictures[1:], pictures[:1], path):
        info = info.model_copy(update={"precision": onnx_runtime.INT8})
    else:
        _write(load_towers(spec).image, (pictures[:1],), path, **_WHOLE_ATTENTION)
    (folder / onnx_runtime.INFO).write_text(info.model_dump_json())


@torch.no_grad()
def export_segmenter(spec: EncoderSpec, folder: Path) -> None:
    towers, names = load_sam(spec.name), (onnx_runtime.IMAGE, onnx_runtime.MASKS)
    for tower, inputs, name in zip(towers, example_inputs(towers[0]), names, strict=True):
        with TemporaryDirectory(dir=folder) as scratch:
            exact = Path(scratch, name)
            any_batch = [{0: torch.export.Dim.DYNAMIC}] * len(inputs)
            shapes = any_batch if name == onnx_runtime.MASKS else None
            _write(tower, inputs, exact, dynamic_shapes=shapes)
            # The quantizer transposes some weights, and then trips over their recorded shapes.
            model = onnx.load(exact)
            model.graph.ClearField("value_info")
            onnx.save(model, exact)
            _quantize(exact, folder / name)


def _write_in_int8(tower: ImageTower, examples: Tensor, probe: Tensor, path: Path) -> bool:
    """Unless it then disagrees with fp32 about `probe`. Either way, `tower` is changed."""
    expected = tower(probe)[0, 0].numpy()
    prepare_for_int8(tower, examples)
    with TemporaryDirectory(dir=path.parent) as scratch:
        exact, small = Path(scratch, path.name), Path(scratch, "int8.onnx")
        _write(tower, (probe,), exact, **_WHOLE_ATTENTION)
        _quantize(exact, small)
        actual = onnx_runtime.run(onnx_runtime.open_session(small), probe.numpy())[0][0, 0]
        if agrees := bool(actual @ expected >= _MIN_INT8_COSINE):
            small.rename(path)
    return agrees


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """torch's attention, as one operator that splits the heads itself. The transposes about it
    cancel the model's own, which cost a quarter of attention's time."""
    batch, heads, tokens, width = query.shape
    joined = (
        op.Reshape(op.Transpose(one, perm=[0, 2, 1, 3]), [batch, -1, heads * width])
        for one in (query, key, value)
    )
    mixed, *_ = op.Attention(
        *joined, attn_mask, is_causal=is_causal, q_num_heads=heads, kv_num_heads=heads, scale=scale
    )
    return op.Transpose(op.Reshape(mixed, [batch, tokens, heads, width]), perm=[0, 2, 1, 3])


_WHOLE_ATTENTION = {
    "opset_version": op.version,
    "custom_translation_table": {torch.ops.aten.scaled_dot_product_attention.default: _attention},
}


def _write(tower: nn.Module, inputs: tuple[Tensor, ...], path: Path, **options: Any) -> None:
    options = {"opset_version": 20, "external_data": True, "verbose": False} | options
    torch.onnx.export(tower, inputs, path, **options)


def _quantize(exact: Path, small: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # 7-bit weights: without VNNI, x86's int8 multiply overflows on 8-bit ones.
    quantize_dynamic(exact, small, ["MatMul"], per_channel=True, reduce_range=True)


def _blocks(side: int, count: int) -> np.ndarray:
    """Test pictures with edges at many scales, as real scenes have."""
    random = np.random.default_rng(0)
    pictures = np.full((count, side, side, 3), 110, dtype=np.uint8)
    for picture in pictures:
        for size in np.geomspace(side / 2, 3, 200).astype(int):
            x, y = random.integers(0, side - size, 2)
            picture[y : y + size, x : x + size] = random.integers(30, 200) + random.integers(
                0, 40, 3
            )
    return pictures


if __name__ == "__main__":
    try:
        exports = {"text": export_text, "image": export_image, "segmenter": export_segmenter}
        exports[sys.argv[1]](EncoderSpec.model_validate_json(sys.argv[2]), Path(sys.argv[3]))
    except SkyloupeError as error:
        print(error)
        sys.exit(onnx_runtime.REFUSED)
