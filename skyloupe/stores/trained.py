"""The models that a user has trained: a safetensors file each, which describes itself."""

import re
import shutil
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
import xxhash
from filelock import FileLock
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, PositiveFloat, ValidationError

from skyloupe.core.errors import InputError, StoreError, check_format, one_line
from skyloupe.core.output import check_output, replacing
from skyloupe.core.settings import Settings
from skyloupe.imagery.files import Stamp, stamp

FORMAT_VERSION = 1
Weights = dict[str, NDArray[Any]]
_SUFFIX, _KEY = ".safetensors", "skyloupe"
_NAME = re.compile(r"\w[\w.-]{0,79}")


class TrainedModel(BaseModel):
    format: int = FORMAT_VERSION
    kind: Literal["detector", "relations", "answerer"]
    name: str = ""
    weights: str = Field("", description="A hash of them.")
    base: str = Field(description="The pretrained model that it started from.")
    classes: list[str] = Field(min_length=1)
    examples: int = Field(description="How many boxes, relations or questions it learnt from.")
    accuracy: dict[str, FiniteFloat] = Field({}, description="On the part that was held out.")

    predicates: list[str] = []
    zoom: float = Field(1, ge=1e-4, le=16, description="Applied to imagery like its training's.")
    gsd: PositiveFloat | None = Field(None, description="Of that imagery, in metres a pixel.")
    size: PositiveFloat = Field(1, description="Of a usual object after zooming, in pixels.")
    threshold: float = Field(0.5, gt=0, lt=1)
    oriented: bool = False
    reach: PositiveFloat = Field(1, description="How far apart related objects lie, in lengths.")


class TrainedModels:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.trained_dir

    def all(self, kind: str | None = None) -> list[TrainedModel]:
        """The newest first."""
        paths = sorted(self.folder.glob(f"[!.]*{_SUFFIX}"), key=lambda p: -p.stat().st_mtime_ns)
        try:
            models = [_described(path, stamp(path)) for path in paths]
        except StoreError as error:  # passing over it would change answers without a word
            raise StoreError(f"{error} Move it out of that folder.") from None
        return [model for model in models if kind in (None, model.kind)]

    def named(self, name: str) -> TrainedModel:
        path = self.path(name)
        return _described(path, stamp(path))

    def path(self, name: str) -> Path:
        if not (_NAME.fullmatch(name) and (path := self.folder / f"{name}{_SUFFIX}").is_file()):
            names = ", ".join(sorted(one.stem for one in self.folder.glob(f"*{_SUFFIX}"))) or "none"
            raise InputError(f"There is no trained model called '{name}'. There are: {names}.")
        return path

    def weights(self, model: TrainedModel) -> Weights:
        return _weights(self.path(model.name))

    def save(self, model: TrainedModel, weights: Weights) -> TrainedModel:
        """Under its name or, as none is ever replaced, under that with a number after it."""
        weights = {name: np.array(array, order="C") for name, array in weights.items()}
        model = model.model_copy(update={"weights": _digest(weights)})
        stem = re.sub(r"[^\w.]+", "-", model.name or "-".join(model.classes[:3])).strip("-.")[:70]
        stem = stem or model.kind
        with FileLock(self.folder / ".lock"):
            names = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
            path = next(p for n in names if not (p := self.folder / f"{n}{_SUFFIX}").exists())
            with replacing(path) as draft:
                draft.write_bytes(safetensors.numpy.save(weights, {_KEY: model.model_dump_json()}))
        return self.named(path.stem)

    def remove(self, name: str) -> None:
        self.path(name).unlink()

    def export(self, name: str, path: Path) -> None:
        source = self.path(name)
        check_output(path, self.folder.iterdir())
        with replacing(path) as draft:
            shutil.copyfile(source, draft)

    def add(self, path: Path) -> TrainedModel:
        """Take in a file that `export` wrote. Adding it twice adds nothing."""
        if not path.is_file():
            raise InputError(f"Cannot read {path}: there is no such file.")
        model, weights = _described(path, stamp(path)), _weights(path)
        if _digest(weights) != model.weights:
            raise StoreError(f"{path} is damaged: its weights are not those that were saved.")
        known = (one for one in self.all() if one.weights == model.weights)
        return next(known, None) or self.save(model, weights)


@lru_cache(256)
def _described(path: Path, version: Stamp) -> TrainedModel:
    try:
        with safetensors.safe_open(path, "np") as file:
            text = (file.metadata() or {}).get(_KEY, "{}")
        check_format(path, _Header.model_validate_json(text).format, FORMAT_VERSION)
        return TrainedModel.model_validate_json(text).model_copy(update={"name": path.stem})
    except (safetensors.SafetensorError, ValidationError, OSError) as error:
        cause = "" if isinstance(error, ValidationError) else f" ({one_line(error)})"
        raise StoreError(f"{path} is not a model that Skyloupe trained{cause}.") from None


class _Header(BaseModel):
    format: int


def _weights(path: Path) -> Weights:
    return dict(safetensors.numpy.load_file(path))


def _digest(weights: Weights) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(weights[name].tobytes() for name in sorted(weights)))
