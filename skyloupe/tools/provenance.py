"""Recording what an answer was made with."""

from collections.abc import Collection
from functools import cache
from importlib.metadata import version

import rasterio

from skyloupe.core.provenance import Provenance
from skyloupe.models.spec import revision
from skyloupe.tools.toolkit import Toolkit

_PACKAGES = "skyloupe", "langgraph", "onnxruntime", "torch", "transformers", "rasterio"
# Answers get passed on, so no key, address or folder goes with them.
_PRIVATE = (
    "home library vocabulary checkpoint cache_gb timeout base_url text_base_url qdrant_url"
    " api_key text_api_key qdrant_api_key folder allow_urls trace_mb otlp_url langsmith"
).split()


def provenance(kit: Toolkit, image: str, roles: Collection[str]) -> Provenance:
    """`roles` are those of the models that the question could draw on."""
    settings, models = kit.settings, {}
    if "encoder" in roles:
        models["encoder"] = f"{settings.encoder}@{kit.encoder.info.key}"
        if examples := kit.library.revision:
            models["library"] = examples
            roles = {*roles, "sentence_model"}
    if marks := kit.library.marks_version(kit.images.get(image).fingerprint):
        models["marks"] = marks
    for role in ("segmenter", "detector", "sentence_model"):
        if role in roles and (name := getattr(settings, role)):
            models[role] = f"{name}@{revision(name)}".removesuffix("@")
    if "model" in roles and settings.answerer:
        roles = {*roles, f"trained:{settings.answerer}"}
    for role in sorted(roles):
        if role.startswith("trained:"):
            model = kit.trained.named(role.removeprefix("trained:"))
            models[role] = f"{model.base}@{model.weights}"
    return Provenance(
        image=kit.images.get(image).fingerprint,
        versions=_versions(),
        models=models | {role: name for role, name in kit.chats.names().items() if role in roles},
        settings=settings.model_dump(mode="json", exclude_defaults=True, exclude={*_PRIVATE}),
    )


def basis(kit: Toolkit) -> str:
    """All that answers depend on besides the image and the question, short of loading a model."""
    settings = kit.settings.model_dump(exclude_defaults=True, exclude={*_PRIVATE} - {"checkpoint"})
    taught = (
        kit.library.revision,
        kit.library.marks_version(),
        [m.weights for m in kit.trained.all()],
    )
    servers = kit.settings.base_url, kit.settings.text_base_url
    return repr((version("skyloupe"), settings, servers, taught, kit.vocabulary.things))


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES} | {"gdal": rasterio.__gdal_version__}
