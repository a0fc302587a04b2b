"""Any transformers detector: closed-set, such as DETR, or zero-shot, such as OWLv2."""

import threading
from collections.abc import Sequence

from PIL import Image

from skyloupe.core.geometry import Box
from skyloupe.core.settings import Settings
from skyloupe.imagery.rendering import Pixels
from skyloupe.models.encoder import best_device
from skyloupe.models.towers import loading

# The pipelines' own defaults. Zero-shot models score far lower than closed-set ones.
_CLOSED_THRESHOLD, _ZERO_SHOT_THRESHOLD = 0.5, 0.1


class BoxDetector:
    def __init__(self, name: str, settings: Settings) -> None:
        from transformers import MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING as ZERO_SHOT
        from transformers import AutoConfig, pipeline

        with loading(f"detector {name}"):
            config = AutoConfig.from_pretrained(name)
            zero_shot = type(config) in ZERO_SHOT
            task = "zero-shot-object-detection" if zero_shot else "object-detection"
            self._pipeline = pipeline(task, name, device=best_device(settings.device))
        self._ends_phrases = "grounding" in config.model_type  # Grounding DINO needs the full stop
        self._lock = threading.Lock()
        self.labels: list[str] | None = None if zero_shot else [*config.id2label.values()]
        """What it can detect; None if it takes any words."""
        default = _ZERO_SHOT_THRESHOLD if zero_shot else _CLOSED_THRESHOLD
        self._threshold = settings.detector_threshold or default

    def __call__(self, picture: Pixels, labels: Sequence[str]) -> list[tuple[str, Box, float]]:
        """Labels, boxes and scores. Scores are rescaled so that the threshold becomes 0.5."""
        asked = {f"{label}." if self._ends_phrases else label: label for label in labels}
        options = {"candidate_labels": [*asked]} if self.labels is None else {}
        bar = self._threshold
        with self._lock:
            found = self._pipeline(Image.fromarray(picture), threshold=bar / 2, **options)
        return [
            (
                asked[one["label"]],
                Box(*(one["box"][edge] for edge in ("xmin", "ymin", "xmax", "ymax"))),
                (odds := one["score"] * (1 - bar)) / (odds + (1 - one["score"]) * bar),
            )
            for one in found
            if one["label"] in asked
        ]
