"""Settings: keywords or flags first, then `SKYLOUPE_*` variables, then a TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from skyloupe.core.errors import InputError

Method = Literal["skyloupe", "imagerag", "aerorag", "direct"]
Patching = Literal["cascade", "grid", "cover"]
Proxy = Literal["prototype", "clustering", "reranking"]

BUILT_IN_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
OVERVIEW_PX = 896  # with three crops, it fits in Ollama's default context of 4,096 tokens
_URL = r"^https?://([^/\s@]+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?$"


class Settings(BaseModel):
    """Every setting, with its default. docs/settings.md explains them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    home: Path | None = None
    method: Method = "skyloupe"
    folder: Path | None = None
    allow_urls: bool = False

    encoder: str = "google/siglip2-base-patch16-224"
    checkpoint: str | None = None
    runtime: Literal["auto", "onnx", "torch"] = "auto"
    device: str = "auto"
    vocabulary: Path | None = None
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    detector: str | None = None
    detector_threshold: float | None = Field(None, gt=0, lt=1)
    gsd: float | None = Field(None, gt=0, allow_inf_nan=False)
    bands: tuple[int, ...] | None = None
    crs: str | None = None
    cache_gb: float = Field(20, ge=0, allow_inf_nan=False)
    top_k: int = Field(4, ge=1, le=64)

    base_url: str | None = Field(None, pattern=_URL)
    model: str | None = None
    api_key: SecretStr | None = None
    text_base_url: str | None = Field(None, pattern=_URL)
    text_model: str | None = None
    text_api_key: SecretStr | None = None
    answerer: str | None = None
    timeout: float = Field(120, gt=0)
    reasoning: bool = False
    overview_px: int = Field(OVERVIEW_PX, ge=64, le=8192)
    max_crops: int = Field(3, ge=0, le=16)

    library: Path | None = None
    qdrant_url: str | None = Field(None, pattern=_URL)
    qdrant_api_key: SecretStr | None = None
    sentence_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    proxy: Proxy | None = None
    patching: Patching = "cascade"
    epsilon: float = Field(0.5, ge=0, le=1)
    label_delta: float = Field(0.3, ge=0, le=4)
    caption_delta: float = Field(0.5, ge=0, le=4)

    trace_mb: float = Field(100, ge=0, allow_inf_nan=False)
    otlp_url: str | None = Field(None, pattern=_URL)
    langsmith: bool = False

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Gather the settings from all three sources. A keyword that is None is not given."""
        try:
            given = {name: value for name, value in given.items() if value is not None}
            variables = {
                name: value
                for name in cls.model_fields
                if (value := os.environ.get(f"SKYLOUPE_{name.upper()}"))
            }
            chosen = variables | given
            return cls(**_read_file(chosen.get("home")) | chosen)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = {
                "extra_forbidden": "there is no such setting",
                "string_pattern_mismatch": "it must be a URL such as http://localhost:8000/v1",
            }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
            name = "".join(f" '{part}'" for part in problem["loc"][:1])
            raise InputError(f"Bad setting{name}: {reason}.") from None

    @field_validator("home", "folder", "vocabulary", "library")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("bands", mode="before")
    @classmethod
    def _one_or_three(cls, bands: object) -> list[str]:
        numbers = re.split(r"[\s,;]+", str(bands).strip("[](), "))
        if len(numbers) not in (1, 3) or not all(n.isdecimal() and int(n) for n in numbers):
            raise ValueError("give red, green and blue, as in 3,2,1, or one band; the first is 1")
        return numbers

    @model_validator(mode="after")
    def _models_have_their_servers(self) -> Self:
        if self.text_model and not (self.text_base_url or self.base_url):
            raise ValueError("text_model needs text_base_url or base_url")
        if self.answerer and self.base_url:
            raise ValueError("only the local server can load an answerer, so unset base_url")
        return self

    @property
    def data_dir(self) -> Path:
        """Holds what cannot be made again: the library, trained models and conversations."""
        return self.home or platformdirs.user_data_path("skyloupe")

    @property
    def library_dir(self) -> Path:
        return self.library or self.data_dir / "library"

    @property
    def trained_dir(self) -> Path:
        return self.data_dir / "models"

    @property
    def cache_dir(self) -> Path:
        """Holds what can be made again: what is known of images, and converted models."""
        return self.home / "cache" if self.home else platformdirs.user_cache_path("skyloupe")

    @property
    def secrets(self) -> list[str]:
        """To be kept out of whatever is recorded."""
        return [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]

    @property
    def models_dir(self) -> Path:
        return self.cache_dir / "converted"


def _read_file(home: str | Path | None) -> dict[str, Any]:
    named = os.environ.get("SKYLOUPE_CONFIG")
    folder = Path(home).expanduser() if home else platformdirs.user_config_path("skyloupe")
    path = Path(named) if named else folder / "skyloupe.toml"
    if not named and not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None
