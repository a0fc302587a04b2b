"""What an agent can be taught: examples, corrections, and models trained on the user's labels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from skyloupe.core.errors import InputError
from skyloupe.core.plan import Target
from skyloupe.core.settings import BUILT_IN_MODEL
from skyloupe.formats.labels.reader import read_labels
from skyloupe.formats.labels.records import LabelledImage, blaming, clean_text
from skyloupe.imagery.examples import example_jpeg, example_pixels
from skyloupe.models.encoder import best_device
from skyloupe.stores.library import Added, Example, Mark
from skyloupe.stores.library_export import read_export
from skyloupe.stores.trained import TrainedModel, Weights
from skyloupe.tools.names import plain, same_thing
from skyloupe.tools.pointing import read_box
from skyloupe.tools.teaching import examples_in, open_example
from skyloupe.tools.toolkit import Toolkit

Source = str | Path


class Teacher:
    """The half of `Agent` that learns. Wherever labels are read, `label` names all that are found,
    and `images` is their folder or raster if that is not beside them."""

    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit, self.settings = toolkit, toolkit.settings
        self._open = partial(open_example, settings=self.settings)

    def add_examples(
        self, source: Source, label: str | None = None, images: Source | None = None
    ) -> Added:
        """Add labelled or captioned images, or the crops of labelled objects, to the library."""
        examples = examples_in(self._read(source, label, images), self.settings)
        return self.toolkit.library.add(examples, self.toolkit.encoder)

    def import_library(self, path: Source) -> Added:
        """Add the examples and marks in a file that `export_library` wrote."""
        self.toolkit.inputs.add(path := Path(path).expanduser().absolute())
        library = self.toolkit.library
        # The marks that are here may be later corrections of those in the file.
        examples = (
            one for one in read_export(path) if not (one.mark and library.contradicts(one.mark))
        )
        return library.add(examples, self.toolkit.encoder)

    def export_library(self, path: Source) -> None:
        self.toolkit.library.export(Path(path).expanduser())

    def remove_examples(self, name: str) -> int:
        """Remove a label, a caption, or one example by its id, and say how many examples went."""
        with blaming("The name"):
            return self.toolkit.library.remove(name)

    def mark(self, image: Source, box: str | Sequence[float], label: str, right: bool) -> str:
        """Say that a box of an image does, or does not, show a thing. The next answer heeds it.
        Given the id that this returns, `remove_examples` undoes it."""
        opened = self.toolkit.open(image)
        with blaming("The label"):
            label = clean_text(label)
        # Under the name of earlier marks, so that it can take the place of one.
        earlier = {mark.label for mark in self.toolkit.library.marks(opened.fingerprint)}
        same = same_thing(earlier, Target(name=plain(label)), self.toolkit.vocabulary)
        label = same[0] if same else label
        mark = Mark(opened.fingerprint, label, read_box(box, opened.raster), right)
        jpeg = example_jpeg(example_pixels(opened.raster, mark.box))
        name = Path(opened.raster.name).name
        example = Example("label" if right else "wrong", mark.label, name, jpeg, mark)
        self.toolkit.library.add([example], self.toolkit.encoder)
        return example.id

    def train_detector(
        self,
        source: Source,
        label: str | None = None,
        images: Source | None = None,
        name: str | None = None,
    ) -> TrainedModel:
        """From then on, questions about its classes use it."""
        labelled = self._read(source, label, images)
        from skyloupe.training.detector import train_detector

        device = best_device(self.settings.device)
        return self._keep(name, *train_detector(labelled, self._open, device, self.settings.gsd))

    def train_relations(
        self, source: Source, images: Source | None = None, name: str | None = None
    ) -> TrainedModel:
        """From then on, scene graphs have its predicates beside the geometric ones."""
        labelled = self._read(source, None, images)
        from skyloupe.training.relations import train_relations

        return self._keep(name, *train_relations(labelled, self._open, self.toolkit.sentences))

    def train_answerer(
        self,
        source: Source,
        label: str | None = None,
        images: Source | None = None,
        name: str | None = None,
        objects: int = 48,
    ) -> TrainedModel:
        """Fine-tune the local multimodal model on questions about so many of the labelled objects.
        The setting `answerer` then loads it."""
        if self.settings.base_url or objects < 1:
            raise InputError(
                "Training needs at least one object, and a local model: unset base_url."
            )
        labelled = self._read(source, label, images)
        from skyloupe.training.answerer import train_answerer

        base, device = self.settings.model or BUILT_IN_MODEL, best_device(self.settings.device)
        return self._keep(name, *train_answerer(labelled, self._open, base, device, objects))

    def _read(
        self, source: Source, label: str | None, images: Source | None
    ) -> list[LabelledImage]:
        labelled = read_labels(source, label, images)
        paths = Path(source).expanduser(), *(one.image for one in labelled)
        self.toolkit.inputs.update(path.absolute() for path in paths)
        return labelled

    def _keep(self, name: str | None, model: TrainedModel, weights: Weights) -> TrainedModel:
        return self.toolkit.trained.save(
            model.model_copy(update={"name": name or model.name}), weights
        )
