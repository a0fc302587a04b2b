import json

import numpy as np
import open_clip
import pytest
import torch
import transformers
from safetensors.torch import save_file

from skyloupe.core.errors import ModelError
from skyloupe.core.settings import Settings
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.sample import FEATURES
from skyloupe.models.encoder import Encoder, unit


@pytest.fixture(scope="module")
def pictures(scene):
    raster = Raster(scene)
    boxes = (FEATURES[name].box for name in ("airplane", "tennis courts"))
    return np.stack([raster.read(box.square(300, raster.bounds), (224, 224)) for box in boxes])


def load(**settings):
    loaded = Settings.load(**settings)
    return Encoder.load(loaded, loaded.models_dir)


def pooled(encoder, pictures):
    return np.stack([vectors[0] for vectors in encoder.images(pictures)])


@torch.inference_mode()
def stock_vectors(name, pictures):
    model = transformers.AutoModel.from_pretrained(name)
    values = transformers.AutoImageProcessor.from_pretrained(name)(
        list(pictures), return_tensors="pt"
    )
    return unit(model.get_image_features(**values).pooler_output.numpy())


def test_both_runtimes_agree_with_the_stock_model(agent, pictures):
    expected = stock_vectors(agent.settings.encoder, pictures)
    tuned, plain = agent.toolkit.encoder, load(runtime="torch", device="cpu")
    assert (pooled(plain, pictures) * expected).sum(1).min() > 0.9999
    assert (pooled(tuned, pictures) * expected).sum(1).min() > 0.96  # drawings are the hardest
    assert next(tuned.texts(["a ship"])) @ next(plain.texts(["a ship"])) > 0.999
    assert tuned.info.precision != "fp32"
    assert tuned.info.key != plain.info.key


def test_a_tiles_vector_does_not_depend_on_its_neighbours(agent, pictures):
    encoder = agent.toolkit.encoder
    assert (pooled(encoder, pictures)[1] == pooled(encoder, pictures[1:])[0]).all()


def test_open_clip_weights_from_the_hub(pictures):
    encoder = load(encoder="hf-hub:timm/ViT-B-16-SigLIP", runtime="torch")
    texts = np.stack([*encoder.texts(["an airplane", "tennis courts"])])
    assert (pooled(encoder, pictures) @ texts.T).argmax(1).tolist() == [0, 1]


def test_an_open_clip_checkpoint_converts_and_matches_open_clip(tmp_path, pictures):
    config = {
        "embed_dim": 32,
        "vision_cfg": {"image_size": 224, "patch_size": 32, "width": 64, "layers": 2},
        "text_cfg": {
            "context_length": 16,
            "vocab_size": 49408,
            "width": 32,
            "heads": 2,
            "layers": 1,
        },
    }
    torch.manual_seed(0)
    model = open_clip.CLIP(**config).eval()
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(model.state_dict(), tmp_path / "open_clip_model.safetensors")

    encoder = load(encoder=f"local-dir:{tmp_path}", runtime="onnx")
    mean, std = (
        torch.tensor(x) for x in (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    )
    with torch.inference_mode():
        values = ((torch.from_numpy(pictures) / 255 - mean) / std).permute(0, 3, 1, 2)
        expected = model.encode_image(values, normalize=True).numpy()
        text = model.encode_text(open_clip.tokenize(["a ship"], 16), normalize=True).numpy()
    assert next(encoder.images(pictures)).shape == (1 + 7 * 7, 32)
    assert (pooled(encoder, pictures) * expected).sum(1).min() > 0.98
    assert next(encoder.texts(["a ship"])) @ text[0] > 0.999


@pytest.fixture
def tiny_clip(tmp_path, agent):
    size = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=size, vision_config=size))
    model.save_pretrained(tmp_path)
    transformers.CLIPImageProcessor().save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(agent.settings.sentence_model).save_pretrained(
        tmp_path
    )
    return model


def test_a_transformers_clip_matches_transformers(tiny_clip, tmp_path, pictures):
    encoder = load(encoder=str(tmp_path), runtime="torch", device="cpu")
    assert pooled(encoder, pictures) == pytest.approx(stock_vectors(tmp_path, pictures), abs=1e-4)


def test_missing_weights_are_an_error_and_never_random(tiny_clip, tmp_path):
    weights = {k: v for k, v in tiny_clip.state_dict().items() if "layers.1" not in k}
    save_file(weights, tmp_path / "model.safetensors")
    for settings in (
        {"encoder": str(tmp_path)},
        {"encoder": "ViT-B-32"},
        {"encoder": "ViT-B-32", "checkpoint": str(tmp_path / "absent.pt")},
    ):
        with pytest.raises(ModelError, match="encoder"):
            load(runtime="torch", **settings)
    with pytest.raises(ModelError, match="names no weights"):
        load(encoder="ViT-B-32", runtime="onnx")
