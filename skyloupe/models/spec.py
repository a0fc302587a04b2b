"""Which encoder is wanted, and what is known of it once loaded."""

from pathlib import Path

import xxhash
from pydantic import BaseModel


class EncoderSpec(BaseModel, frozen=True):
    name: str
    checkpoint: str | None = None

    @property
    def is_open_clip(self) -> bool:
        """transformers models are named `org/model` or by a folder; open_clip's are not."""
        if self.checkpoint or self.name.startswith(("hf-hub:", "local-dir:")):
            return True
        return "/" not in self.name and not Path(self.name).is_dir()

    def local_files(self) -> list[tuple[str, int, int]]:
        """Path, size and time of the files named, which may be replaced under the same name."""
        named = Path(self.checkpoint or self.name.removeprefix("local-dir:")).resolve()
        files = sorted(named.rglob("*")) if named.is_dir() else [named]
        return [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]

    def __str__(self) -> str:
        return f"{self.name} ({self.checkpoint})" if self.checkpoint else self.name


def revision(name: str) -> str:
    """Which weights a transformers model's name stands for now. Empty before their download."""
    if files := EncoderSpec(name=name).local_files():
        return xxhash.xxh3_64_hexdigest(repr(files).encode())
    from huggingface_hub.constants import HF_HUB_CACHE

    # The hub's own lookup takes a tenth of a second to import.
    commit = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "refs", "main")
    return commit.read_text()[:12] if commit.is_file() else ""


class EncoderInfo(BaseModel, frozen=True):
    name: str
    weights: str
    """A hash of the weights."""
    side: int
    """Of the square picture that the model takes, in pixels."""
    logit_scale: float
    precision: str = "fp32"

    @property
    def key(self) -> str:
        """Vectors are stored under this, and compared only with others that share it."""
        return f"{self.weights}-{self.precision}"
