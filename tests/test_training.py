"""Training for real, briefly, on drawn scenes."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import safetensors.numpy
from affine import Affine
from PIL import Image

from evals import pipes
from skyloupe.core.errors import InputError, StoreError
from skyloupe.core.findings import Census, Finding
from skyloupe.core.plan import Target
from skyloupe.formats.labels.reader import read_labels
from skyloupe.imagery.raster import Raster
from skyloupe.stores.trained import TrainedModel
from skyloupe.tools.names import covering
from skyloupe.tools.scene.graph import build_scene, chunks
from skyloupe.tools.scene.learned import add_learned_relations
from skyloupe.tools.vocabulary import Vocabulary
from skyloupe.training import cue_samples, detector
from tests.stand_in import quick_agent
from tests.test_cli import skyloupe


@pytest.fixture(scope="module")
def yards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yards")
    pipes.write_scenes(folder / "train", 10, seed=0)
    return folder / "train", read_labels(pipes.write_scenes(folder / "test", 3, seed=1))


@pytest.fixture(scope="module")
def taught(yards, tmp_path_factory):
    """An agent with no real encoder or segmenter: only its trained detector can find a tank."""
    with (
        pytest.MonkeyPatch.context() as patch,
        quick_agent(tmp_path_factory.mktemp("taught")) as agent,
    ):
        patch.setattr(detector, "MOST_STEPS", 70)
        agent.train_detector(yards[0])
        yield agent


def test_a_trained_class_is_used_by_any_name(taught, yards):
    (model,), image = taught.toolkit.trained.all("detector"), yards[1][0]
    assert model.accuracy["F1"] > 0.9
    answer = taught.ask(image.image, "How many oil tanks are there?")
    assert (answer.value, answer.route) == (7, ["plan", "scene_graph", "text_answer"])
    assert all(max(one.box.iou(true.box) for one in answer.evidence) > 0.5 for true in image.boxed)
    assert answer.provenance.models == {"trained:storage-tank": f"{model.base}@{model.weights}"}
    assert taught.ask(image.image, "Is there a fuel tank?").value is True


@pytest.mark.parametrize("scale", [0.4, 3])
def test_imagery_of_another_resolution(taught, yards, tmp_path, scale):
    Image.open(yards[1][1].image).resize((int(450 * scale),) * 2).save(tmp_path / "other.png")
    assert taught.ask(tmp_path / "other.png", "Count the tanks.").value == 7


@pytest.mark.parametrize(
    ("name", "question", "status"),
    [
        ("oil and gas well", "How many oil and gas wells are there?", "answered"),
        ("damaged building", "How many buildings are damaged?", "answered"),
        ("large vehicle", "Count the large vehicles.", "answered"),
        ("airplane", "How many passenger planes?", "unsure"),
    ],
)
def test_a_class_s_name_is_not_taken_apart(taught, yards, tmp_path, name, question, status):
    (model,) = taught.toolkit.trained.all("detector")
    with quick_agent(tmp_path) as agent:
        agent.toolkit.trained.save(
            model.model_copy(update={"classes": [name]}), taught.toolkit.trained.weights(model)
        )
        answer = agent.ask(yards[1][0].image, question)
    assert (answer.value, answer.status) == (7, status)


def test_known_resolutions_set_the_zoom(taught, yards, write_raster, tmp_path):
    (model,) = taught.toolkit.trained.all("detector")
    pixels = np.asarray(Image.open(yards[1][1].image).resize((1350, 1350))).transpose(2, 0, 1)
    path = write_raster(pixels, crs="EPSG:32631", transform=Affine(0.2, 0, 5e5, 0, -0.2, 0))
    with quick_agent(tmp_path / "home") as agent:
        agent.toolkit.trained.save(
            model.model_copy(update={"gsd": 0.6}), taught.toolkit.trained.weights(model)
        )
        assert agent.ask(path, "Count the tanks.").value == 7


def test_marks_correct_a_trained_count(taught, yards, tmp_path):
    image = yards[1][2].image
    first = taught.ask(image, "How many tanks?").evidence[0]
    taught.mark(image, (1, 1, 20, 20), "oil tank", right=True)
    assert taught.ask(image, "How many tanks?").value == 8
    taught.export_library(tmp_path / "before")
    taught.mark(image, (1, 1, 20, 20), "fuel tanks", right=False)
    taught.import_library(tmp_path / "before")
    taught.mark(image, first.box, "oil tank", right=False)
    answer = taught.ask(image, "How many tanks?")
    assert answer.value == 6 and first.box not in [one.box for one in answer.evidence]
    taught.remove_examples("oil tank")
    assert taught.ask(image, "How many tanks?").value == 7


def test_models_are_listed_shared_and_removed_and_none_is_forgotten(taught, yards, tmp_path):
    home, file = tmp_path / "home", tmp_path / "storage-tank.safetensors"
    taught.toolkit.trained.export("storage-tank", file)
    for _ in range(2):
        assert "storage tank" in skyloupe("models", "import", file, "--home", home).stdout
    with quick_agent(home) as agent:
        store = agent.toolkit.trained
        (model,) = store.all()
        weights = {name: 0 * one for name, one in store.weights(model).items()}
        assert (
            store.save(model.model_copy(update={"classes": ["kx-7"]}), weights).name
            == "storage-tank-2"
        )
        agent.toolkit.cache.prune(models=True)
        assert agent.ask(yards[1][0].image, "How many tanks?").value == 7
        store.remove("storage-tank")
        assert [one.classes for one in store.all()] == [["kx-7"]]
        with pytest.raises(InputError, match="no trained model"):
            store.remove("../library/library")


def test_only_a_whole_model_of_a_known_format_is_taken_in(tmp_path):
    model = TrainedModel(kind="detector", base="", classes=["a"], examples=1, weights="other")
    headers = {"newer": '{"format": 99}', "damaged": model.model_dump_json(), "not a model": "[]"}
    with quick_agent(tmp_path) as agent:
        for message, header in headers.items():
            safetensors.numpy.save_file(
                {"w": np.ones(1)}, path := tmp_path / message, {"skyloupe": header}
            )
            with pytest.raises(StoreError, match=f"{message} .*{message}"):
                agent.toolkit.trained.add(path)
        assert not agent.toolkit.trained.all()


@pytest.mark.parametrize(
    ("classes", "name", "expected"),
    [
        (["Airplane", "ship"], "jet", ["Airplane"]),
        (["oil-storage-tank"], "tank", ["oil-storage-tank"]),
        (["small-vehicle", "large-vehicle", "ship"], "vehicle", ["small-vehicle", "large-vehicle"]),
        (["car", "truck"], "vehicle", ["car", "truck"]),
        (["ship"], "boat", ["ship"]),
        (["small-vehicle", "large-vehicle"], "car", ["small-vehicle"]),
        (["bus"], "vehicle", []),
        (["tennis court"], "basketball court", []),
    ],
)
def test_which_classes_make_up_a_thing(classes, name, expected):
    assert covering(classes, Target(name=name), Vocabulary.load()) == expected


def test_learnt_predicates_join_the_geometric_ones(agent, yards, tmp_path):
    with quick_agent(tmp_path) as fresh:
        fresh.toolkit.sentences = agent.toolkit.sentences
        fresh.train_relations(yards[0])
        image = yards[1][0]
        raster, findings = (
            Raster(image.image),
            [Finding(box=one.box, confidence=1) for one in image.labels],
        )
        scene = build_scene(raster, {"oil tank": Census(findings=findings, area=raster.bounds)})
        geometric = [*scene.relations]
        add_learned_relations(fresh.toolkit, raster, scene)
    learnt = {*scene.relations} - {*geometric}
    true = {(a + 1, words, b + 1) for a, words, b in image.relations}
    assert {*geometric} < {*scene.relations} and len(learnt & true) >= 0.75 * len(learnt | true)
    assert "oil tank piped to oil tank" in chunks(scene)["oil tank"]


def test_zoom4k_samples(yards):
    lone = [replace(image, labels=image.labels[:1]) for image in read_labels(yards[0])]
    samples = cue_samples.samples_from(lone, 10, Random(0))
    places = [sample for sample in samples if sample.has_distractors]
    assert len(places) == 10 and len(cue_samples.POSITIONS) == 11
    for sample, image in zip(places, lone, strict=True):
        box = image.labels[0].box
        assert box.clipped(sample.true.grown(1)) == box and not any(
            map(box.overlap, sample.distractors)
        )
        assert sample.answer == cue_samples.position(*np.divide(box.centre, 450))
        assert sample.choices.count(sample.answer) == 1
    firsts = {
        sample.crops("true box", Random(n))[0][1] == sample.true for n, sample in enumerate(places)
    }
    assert firsts == {True, False}


def test_the_local_server_loads_a_fine_tuned_answerer(yards, tmp_path, monkeypatch):
    from skyloupe.training import answerer

    monkeypatch.setattr(answerer, "_RATE", 2e-2)
    monkeypatch.setattr(answerer, "_EPOCHS", 4)
    monkeypatch.setattr(answerer, "_ACCUMULATED", 1)
    monkeypatch.setattr(answerer, "_WITH_CHOICES", 0)
    graph = json.loads((yards[0] / "scene_graphs.json").read_text())[:1]
    (labels := tmp_path / "one.json").write_text(json.dumps(graph))
    # An answer that the stock model would never give shows that the adapter was learnt and loaded.
    made = cue_samples.samples_from(read_labels(labels, images=yards[0]), 1, Random(0))[-1]
    monkeypatch.setattr(
        answerer, "samples_from", lambda images, *_: [replace(made, answer="zebra")] * len(images)
    )
    with quick_agent(tmp_path / "home") as agent:
        name = agent.train_answerer(labels, images=yards[0], objects=1).name
    with quick_agent(tmp_path / "home", answerer=name, method="direct") as agent:
        answer = agent.ask(made.image, made.question)
    assert "zebra" in answer.text and f"trained:{name}" in answer.provenance.models
