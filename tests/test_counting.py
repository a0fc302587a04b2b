"""Detection end to end, with the real models, on drawn scenes."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from skyloupe import Box
from skyloupe.core.errors import InputError
from skyloupe.core.findings import Census, Finding
from skyloupe.core.plan import Target
from skyloupe.imagery.raster import Raster
from skyloupe.tools.detection import sectors
from skyloupe.tools.detection.sliding import distinct, remembering, slide
from skyloupe.tools.patchify import overlapping_tiles
from tests.objects import PLANES


def test_each_object_is_counted_once_and_further_questions_cost_no_pass(agent, agent_with, apron):
    answer = agent.ask(apron, "How many airplanes are there?")
    assert (answer.value, answer.route[-2:]) == (len(PLANES), ["scene_graph", "text_answer"])
    assert all(sum(p.box.holds(one.box.centre) for one in answer.evidence) == 1 for p in PLANES)

    later, before = agent_with(), agent.toolkit.encoder.passes
    later.toolkit.segmenter = None
    assert later.ask(apron, "Count the planes in the top half.").value == 3
    largest = later.ask(apron, "Where is the largest aircraft?")
    assert largest.evidence[0].box.holds(PLANES[2].centre)
    assert largest.route == ["plan", "scene_graph", "text_answer"]
    assert agent.toolkit.encoder.passes == before


def test_more_like_a_box_or_a_picture(agent, apron, tmp_path):
    answer = agent.ask(apron, like=PLANES[0].box)
    assert [sum(p.box.holds(one.box.centre) for one in answer.evidence) for p in PLANES] == [1] * 6
    assert answer.value == 6
    Image.open(apron).crop(PLANES[1].box.grown(12)).save(tmp_path / "crop.png")
    assert (
        agent.ask(apron, "How many of these are in the top half?", like=tmp_path / "crop.png").value
        == 3
    )
    with pytest.raises(InputError, match="inside the image"):
        agent.ask(apron, like="2000,0,2100,50")


def test_touching_courts_stay_apart(agent, scene):
    answer = agent.ask(scene, "How many tennis courts are there?")
    assert (answer.value, {one.colour for one in answer.evidence}) == (4, {"blue"})


def test_a_diagonal_ship_has_its_true_length(agent, scene):
    answer = agent.ask(scene, "How long is the ship?")
    assert (answer.value, answer.unit) == (pytest.approx(150, rel=0.1), "m")
    assert answer.evidence[0].heading == pytest.approx(35, abs=4)


def test_too_coarse_for_cars(agent_with, apron):
    answer = agent_with(gsd=10).ask(apron, "How many cars are there?")
    assert (answer.value, answer.status, "too coarse" in answer.text) == (None, "unsure", True)


def test_the_inventory_and_aerorag(agent, agent_with, apron, server):
    answer = agent.ask(apron, "What is in this image?")
    assert "6 airplanes" in answer.text and answer.route == ["plan", "scene_graph", "text_answer"]

    server.replies = ["no plan", "no plan", "Seven."]
    answer = agent_with(method="aerorag", base_url=server.url).ask(apron, "How many planes?")
    assert (answer.value, answer.route[-2:]) == (7, ["chunk_retrieval", "text_answer"])
    sent = server.requests[-1]["messages"][0]["content"]
    assert sent.index("Context:") < sent.index("6 airplanes") < sent.index("Question: How many")


@pytest.mark.parametrize("name", ["facebook/detr-resnet-50", "google/owlvit-base-patch32"])
def test_a_transformers_detector(agent_with, apron, name):
    agent = agent_with(detector=name)
    before = agent.toolkit.encoder.passes
    answer = agent.ask(apron, "How many planes?")
    assert (answer.value, answer.evidence[0].colour) == (len(PLANES), "white")
    assert all(any(p.box.holds(one.box.centre) for one in answer.evidence) for p in PLANES)
    assert agent.toolkit.encoder.passes == before


def test_sliding_counts_objects_on_seams_once(write_raster):
    from scipy import ndimage

    pixels = np.zeros((3, 1500, 2000), np.uint8)
    squares = [Box(780, 50, 840, 110), Box(570, 680, 630, 740), Box(1000, 900, 1500, 1400)]
    for x1, y1, x2, y2 in squares:
        pixels[:, y1:y2, x1:x2] = 255

    def bright(picture, labels):
        blobs = ndimage.find_objects(ndimage.label(picture[..., 0] > 127)[0])
        return [("square", Box(x.start, y.start, x.stop, y.stop), 0.9) for y, x in blobs]

    raster = Raster(write_raster(pixels))
    found = slide(raster, bright, ["square"], raster.bounds)["square"].findings
    assert len(found) == 3 and all(max(f.box.iou(s) for f in found) > 0.9 for s in squares)


def test_a_stopped_slide_resumes(agent, write_raster):
    path = write_raster(np.random.default_rng(0).integers(0, 256, (1, 500, 2000), np.uint8))
    raster, looks = agent.toolkit.raster(path), []

    def detect(picture, labels):
        looks.append(picture[0, :9].tobytes())
        if len(looks) == 3:
            raise KeyboardInterrupt
        return [("speck", Box(300, 100, 330, 130), 0.9)]

    run = partial(slide, raster, remembering(detect, agent.toolkit.objects(path)), ["speck"])
    with pytest.raises(KeyboardInterrupt):
        run(raster.bounds)
    assert run(raster.bounds) == run(raster.bounds)
    assert len(looks) == len({*looks}) + 1


def test_sectors_count_an_object_on_their_seam_once_and_resume(agent, apron, monkeypatch):
    monkeypatch.setattr(sectors, "SECTOR_PIXELS", 448**2)
    kit, boxes, outlined = agent.toolkit, [plane.box for plane in PLANES], []

    def outline(sector, seeds):
        outlined.append(sector)
        if len(outlined) == 3:
            raise KeyboardInterrupt
        seen = [box for box in boxes if sector.grown(2).holds(box.centre)]
        return Census(area=sector, findings=[Finding(box=box, confidence=1) for box in seen])

    index, query = kit.index(apron), kit.lexicon.text_query(Target(name="airplane"))
    # The last sector has no seed, so it must find its own.
    job = index, query, index.raster.bounds, boxes[:4], outline, kit.objects(apron)
    with pytest.raises(KeyboardInterrupt):
        sectors.by_sectors(*job)
    assert sorted(one.box for one in sectors.by_sectors(*job).findings) == sorted(boxes)
    assert len(outlined) == 4 + 1


@given(
    st.integers(1, 3000),
    st.integers(1, 3000),
    st.integers(130, 900),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_any_small_object_is_whole_in_some_tile(width, height, side, x, y):
    bounds = Box(7, 9, 7 + width, 9 + height)
    speck = bounds.part(Box(x, y, x, y)).grown(0.07 * side).clipped(bounds)
    assert any(speck.clipped(tile) == speck for tile in overlapping_tiles(bounds, side, 0.16))


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(5, 30)), max_size=12))
def test_merging_ignores_repeats(squares):
    findings = [
        Finding(box=Box(x, y, x + side, y + side), confidence=1 - n / 20)
        for n, (x, y, side) in enumerate(squares)
    ]
    kept = distinct(findings)
    assert distinct([*findings, *findings]) == kept == distinct(kept)
    assert all(a.box.iou(b.box) <= 0.5 for n, a in enumerate(kept) for b in kept[:n])
