"""The CPU runtime: ONNX Runtime, with int8 matrix products and one tile to a core."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xxhash
from filelock import FileLock
from numpy.typing import NDArray
from tokenizers import Tokenizer

from skyloupe.core.errors import ModelError
from skyloupe.core.lazy import loaded_once
from skyloupe.core.progress import report
from skyloupe.models.spec import EncoderInfo, EncoderSpec

# Read once, as the library loads. Its official builds report to Microsoft otherwise.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

IMAGE, TEXT, TOKENIZER, INFO = "image.onnx", "text.onnx", "tokenizer.json", "encoder.json"
MASKS = "masks.onnx"
REFUSED = 3  # the converter's exit status when its last line of output is a message for the user
_EXPORT_VERSION = 1


class OnnxRuntime:
    # int8 scales are picked for each batch: alone, a tile's vector depends on that tile only.
    batch_size = 1

    def __init__(self, spec: EncoderSpec, models_dir: Path) -> None:
        self._spec = spec
        self._folder = converted(spec, ("text", "image"), models_dir)
        self.info = EncoderInfo.model_validate_json((self._folder / INFO).read_text())
        self.workers = usable_cores()

    def images(self, pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
        return run(self._image_session, pictures)[0]

    def texts(self, texts: list[str]) -> NDArray[np.float32]:
        return run(self._text_session, self._tokenize(texts))[0]

    @loaded_once
    def _image_session(self) -> Any:
        return open_session(self._folder / IMAGE)

    @loaded_once
    def _text_session(self) -> Any:
        return open_session(self._folder / TEXT)

    @loaded_once
    def _tokenize(self) -> Callable[[list[str]], NDArray[np.int64]]:
        if not (self._folder / TOKENIZER).exists():
            from skyloupe.models.towers import load_tokenizer

            return load_tokenizer(self._spec)[0]
        tokenizer = Tokenizer.from_file(str(self._folder / TOKENIZER))
        return lambda texts: np.array([tokenizer.encode(t).ids for t in texts], dtype=np.int64)


def open_session(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # whole tiles on separate cores never wait for each other
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run(session: Any, *inputs: NDArray[Any]) -> list[NDArray[np.float32]]:
    names = (one.name for one in session.get_inputs())
    return list(session.run(None, dict(zip(names, inputs, strict=True))))


def usable_cores() -> int:
    physical: int = psutil.cpu_count(logical=False) or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else physical
    return min(physical, allowed)


def converted(spec: EncoderSpec, towers: tuple[str, ...], models_dir: Path) -> Path:
    """The folder with a model's ONNX files. It appears whole or not at all."""
    root = models_dir / ("encoders" if "image" in towers else "segmenters")
    folder = root / xxhash.xxh3_64_hexdigest(
        repr((_EXPORT_VERSION, spec, spec.local_files())).encode()
    )
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return folder
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        for done, tower in enumerate(towers):
            report(f"Fetching and converting {spec} (first use only)", done, len(towers))
            _export(tower, spec, draft)
        return draft.rename(folder)


def _export(tower: str, spec: EncoderSpec, draft: Path) -> None:
    command = [sys.executable, "-P", "-m", "skyloupe.models.export", tower, spec.model_dump_json()]
    result = subprocess.run([*command, draft], capture_output=True, text=True, errors="replace")
    if not result.returncode:
        return
    shutil.rmtree(draft)
    if result.returncode == REFUSED:
        raise ModelError(result.stdout.splitlines()[-1])
    if "No space left" in result.stderr:
        raise ModelError(f"Cannot convert {spec}: the disk that holds {draft.parent} is full.")
    log = draft.with_suffix(".log")
    log.write_text(result.stderr, encoding="utf-8")
    raise ModelError(
        f"Cannot convert {spec} to ONNX (see {log}); set runtime to 'torch' to run it unconverted."
    )
