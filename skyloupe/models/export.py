"""Converts a model to ONNX, once. Each tower gets a process, so that its memory is freed.

python -m skyloupe.models.export text|image|segmenter SPEC_JSON FOLDER
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from skyloupe.core.errors import SkyloupeError
from skyloupe.models import onnx_runtime
from skyloupe.models.sam import example_inputs, load_sam
from skyloupe.models.spec import EncoderSpec
from skyloupe.models.towers import ImageTower, load_tokenizer, load_towers

_MIN_INT8_COSINE = 0.96  # to fp32; an encoder that falls short keeps fp32


class RowScaledLinear(nn.Module):
    """The same layer, with each token brought to the range -1..1 first.

    ONNX Runtime picks one int8 scale for all tokens. In an MLP a few tokens are a thousand
    times larger than the rest, and would round every other token to zero.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        scale = tokens.abs().amax(-1, keepdim=True) + 1e-6
        product = nn.functional.linear(tokens * (1 / scale), self.weight) * scale
        return product if self.bias is None else product + self.bias


def export_text(spec: EncoderSpec, folder: Path) -> None:
    tower = load_towers(spec).text
    tokenize, portable_tokenizer = load_tokenizer(spec)
    if portable_tokenizer:
        portable_tokenizer.save(str(folder / onnx_runtime.TOKENIZER), pretty=False)
    _write(tower, (torch.from_numpy(tokenize(["a ship"])),), folder / onnx_runtime.TEXT)


def export_image(spec: EncoderSpec, folder: Path) -> None:
    towers = load_towers(spec)
    precision = _write_image_tower(towers.image, towers.info.side, folder / onnx_runtime.IMAGE)
    info = towers.info.model_copy(update={"precision": precision})
    (folder / onnx_runtime.INFO).write_text(info.model_dump_json())


@torch.no_grad()
def export_segmenter(spec: EncoderSpec, folder: Path) -> None:
    towers, names = load_sam(spec.name), (onnx_runtime.IMAGE, onnx_runtime.MASKS)
    for tower, inputs, name in zip(towers, example_inputs(towers[0]), names, strict=True):
        with TemporaryDirectory(dir=folder) as scratch:
            exact = Path(scratch, name)
            _write(tower, inputs, exact, any_batch=name == onnx_runtime.MASKS)
            # The quantizer transposes some weights, and then trips over their recorded shapes.
            model = onnx.load(exact)
            model.graph.ClearField("value_info")
            onnx.save(model, exact)
            _quantize(exact, folder / name)


def _write_image_tower(tower: ImageTower, side: int, path: Path) -> str:
    """Write the tower in int8 if that agrees with fp32, and return the precision written."""
    probe = torch.from_numpy(_blocks(side))
    expected = tower(probe)[0, 0].numpy()
    for parent in list(tower.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and layer.in_features != layer.out_features:
                setattr(parent, name, RowScaledLinear(layer))
    with TemporaryDirectory(dir=path.parent) as scratch:
        exact, small = Path(scratch, path.name), Path(scratch, "int8.onnx")
        _write(tower, (probe,), exact)
        _quantize(exact, small)
        actual = onnx_runtime.run(onnx_runtime.open_session(small), probe.numpy())[0][0, 0]
        if actual @ expected >= _MIN_INT8_COSINE:
            small.rename(path)
            return "int8"
        for file in Path(scratch).glob(f"{path.name}*"):
            file.rename(path.with_name(file.name))
    return "fp32"


def _write(
    tower: nn.Module, inputs: tuple[Tensor, ...], path: Path, any_batch: bool = False
) -> None:
    shapes = [{0: torch.export.Dim.DYNAMIC}] * len(inputs) if any_batch else None
    torch.onnx.export(
        tower,
        inputs,
        path,
        opset_version=20,
        dynamic_shapes=shapes,
        external_data=True,
        verbose=False,
    )


def _quantize(exact: Path, small: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # 7-bit weights: without VNNI, x86's int8 multiply overflows on 8-bit ones.
    quantize_dynamic(exact, small, ["MatMul"], per_channel=True, reduce_range=True)


def _blocks(side: int) -> np.ndarray:
    """A test picture with edges at many scales, as real scenes have."""
    random = np.random.default_rng(0)
    picture = np.full((1, side, side, 3), 110, dtype=np.uint8)
    for size in np.geomspace(side / 2, 3, 200).astype(int):
        x, y = random.integers(0, side - size, 2)
        picture[0, y : y + size, x : x + size] = random.integers(30, 200) + random.integers(
            0, 40, 3
        )
    return picture


if __name__ == "__main__":
    try:
        exports = {"text": export_text, "image": export_image, "segmenter": export_segmenter}
        exports[sys.argv[1]](EncoderSpec.model_validate_json(sys.argv[2]), Path(sys.argv[3]))
    except SkyloupeError as error:
        print(error)
        sys.exit(onnx_runtime.REFUSED)
