"""Fine-tuning the multimodal model to use its cues: ImageRAG's section V-F."""

from collections.abc import Sequence
from functools import lru_cache
from random import Random
from string import ascii_uppercase
from typing import Any, get_args

import numpy as np
import torch
import xxhash
from PIL import Image
from torch import Tensor
from torch.nn.functional import cross_entropy

from skyloupe.core.errors import InputError, ModelError
from skyloupe.core.progress import report
from skyloupe.formats.labels.records import LabelledImage
from skyloupe.imagery.rendering import Pixels
from skyloupe.models.adapters import adapter_weights, with_adapter
from skyloupe.models.towers import loading
from skyloupe.prompts.cues import picture_parts, question_lines
from skyloupe.stores.trained import TrainedModel, Weights
from skyloupe.training.cue_samples import Cue, Sample, samples_from
from skyloupe.training.sheets import Opener

_FAMILIES = "idefics3", "smolvlm"
_HELD_OUT = 0.3  # of the images, and of the objects
_EPOCHS, _ACCUMULATED, _RATE = 2, 2, 4e-4
_WITH_CHOICES = 0.6  # of the questions learnt from


def train_answerer(
    images: Sequence[LabelledImage], open_image: Opener, base: str, device: str, objects: int
) -> tuple[TrainedModel, Weights]:
    random = Random(0)
    if not (images := [image for image in images if image.boxed]):
        raise InputError("An answerer is trained from boxes, and these labels have none.")
    images, apart = random.sample(images, len(images)), int(_HELD_OUT * len(images) + 0.5)
    tested = int(_HELD_OUT * objects + 0.5) if apart else 0
    unseen = samples_from(images[:apart], tested, random)
    if not (learnt := samples_from(images[apart:], objects - tested, random)):
        raise InputError("No question can be made from these boxes: they are everywhere.")
    student = _Student(base, device, open_image)
    accuracy = student.examine(unseen, "before")
    student.learn(learnt, random)
    accuracy |= student.examine(unseen, "after") | ({"questions": len(unseen)} if unseen else {})
    model = TrainedModel(
        kind="answerer",
        name="answerer",
        base=base,
        classes=sorted({one.text for image in images for one in image.boxed}),
        examples=len(learnt),
        accuracy=accuracy,
    )
    return model, adapter_weights(student.model)


class _Student:
    def __init__(self, base: str, device: str, open_image: Opener) -> None:
        from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

        with loading(f"multimodal model {base}"), torch.random.fork_rng([]):
            if (family := AutoConfig.from_pretrained(base).model_type) not in _FAMILIES:
                raise ModelError(
                    f"Only SmolVLM models can be fine-tuned, and {base} is a {family}."
                )
            self._processor = AutoProcessor.from_pretrained(base, do_image_splitting=False)
            plain = AutoModelForImageTextToText.from_pretrained(base, dtype=torch.float32)
            torch.manual_seed(0)
            self._plain, self.model = plain, with_adapter(plain).to(device).eval()
        self._device, self._open, self._seen = device, lru_cache(2)(open_image), dict[int, Tensor]()

    def examine(self, samples: Sequence[Sample], when: str) -> dict[str, float]:
        """With each kind of cue, the share of the questions whose right letter it picks."""
        right: dict[str, list[bool]] = {}
        for done, sample in enumerate(samples):
            report(f"Testing the model {when} training", done, len(samples))
            letters = [self._reply(a)[0] for a in ascii_uppercase[: len(sample.choices)]]
            for cue in get_args(Cue):
                with torch.no_grad():
                    logits = self._logits(sample, cue, sample.choices, [], Random(done))
                chosen = sample.choices[int(logits[-1, letters].argmax())]
                right.setdefault(f"{cue}, {when}", []).append(chosen == sample.answer)
        return {name: float(np.mean(verdicts)) for name, verdicts in right.items()}

    def learn(self, samples: Sequence[Sample], random: Random) -> None:
        order = [one for _ in range(_EPOCHS) for one in random.sample(samples, len(samples))]
        weights = [one for one in self.model.parameters() if one.requires_grad]
        optimiser = torch.optim.AdamW(weights, weight_decay=0)
        for done, sample in enumerate(order):
            report("Fine-tuning the model", done, len(order))
            choices = random.sample(sample.choices, len(sample.choices)) * (
                random.random() < _WITH_CHOICES
            )
            reply = self._reply(
                ascii_uppercase[choices.index(sample.answer)] if choices else sample.answer
            )
            logits = self._logits(sample, "true box", choices, reply[:-1], random)
            cross_entropy(logits, torch.tensor(reply, device=self._device)).backward()  # type: ignore[no-untyped-call]
            if (done + 1) % _ACCUMULATED == 0 or done + 1 == len(order):
                for group in optimiser.param_groups:
                    group["lr"] = _RATE * min((done + 1) / 10, 1.05 - done / len(order))
                torch.nn.utils.clip_grad_norm_(weights, 1)
                optimiser.step()
                optimiser.zero_grad()

    def _reply(self, text: str) -> list[int]:
        tokenizer = self._processor.tokenizer
        return list(tokenizer.encode(f" {text}<end_of_utterance>", add_special_tokens=False))

    def _logits(
        self, sample: Sample, cue: Cue, choices: list[str], begun: list[int], random: Random
    ) -> Tensor:
        """For each token of a reply that has `begun`, and for the next."""
        raster = self._open(sample.image)
        crops = [(label, raster.from_viewed(box)) for label, box in sample.crops(cue, random)]
        parts = [*picture_parts(raster, crops), "\n".join(question_lines(sample.question, choices))]
        content = [
            {"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in parts
        ]
        pictures = [part for part in parts if not isinstance(part, str)]
        text = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        inputs = self._processor(
            text=text, images=[*map(Image.fromarray, pictures)], return_tensors="pt"
        )
        ids = torch.tensor([[*inputs["input_ids"][0].tolist(), *begun]], device=self._device)
        embedded = self._plain.get_input_embeddings()(ids)
        embedded[ids == self._plain.config.image_token_id] = torch.cat(
            [self._tokens(picture, inputs, n) for n, picture in enumerate(pictures)]
        )
        logits: Tensor = self.model(
            inputs_embeds=embedded, logits_to_keep=len(begun) + 1, use_cache=False
        ).logits[0]
        return logits

    @torch.no_grad()
    def _tokens(self, picture: Pixels, inputs: Any, n: int) -> Tensor:
        """The vision tower is frozen and is most of the work, so it sees each picture once."""
        if (key := xxhash.xxh3_64_intdigest(picture.tobytes())) not in self._seen:
            one = (
                inputs[name][:, n : n + 1].to(self._device)
                for name in ("pixel_values", "pixel_attention_mask")
            )
            self._seen[key] = self._plain.model.get_image_features(*one).pooler_output[0]
        return self._seen[key]
