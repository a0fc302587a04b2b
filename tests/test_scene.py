"""From censuses to answers, relations and chunks, with the objects given."""

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from skyloupe.core.findings import Census
from skyloupe.imagery.raster import Raster
from skyloupe.tools.aerorag import paper_prompt
from skyloupe.tools.answering.geometry import is_geometric, settle
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.scene.graph import build_scene, chunks
from skyloupe.tools.scene.layout import Layout
from skyloupe.tools.scene.selection import Selector, limited
from skyloupe.tools.shapes import shape_of
from tests.objects import HARBOUR, UTM, thing

BLANK = np.zeros((3, 1000, 1000), np.uint8)


@pytest.fixture
def metric(write_raster):
    """Half a metre a pixel."""
    return Raster(write_raster(BLANK, **UTM))


@pytest.fixture
def ask(metric):
    def answer(question, choices=None, raster=metric, objects=HARBOUR, too_coarse=False):
        plan = plan_by_rules(question, choices)
        assert is_geometric(plan) and not plan.unchecked
        censuses = {
            t: Census(findings=objects.get(t.name, []), area=raster.bounds) for t in plan.sought
        }
        coarse = frozenset(plan.sought if too_coarse else ())
        return settle(Outcome(raster, plan, Selector(raster, plan, censuses).select(), coarse))

    return answer


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many boats are there?", [0, 1, 2, 3, 4]),
        ("How many white boats?", [0, 1, 3]),
        ("How many of the boats are red or blue?", [2, 4]),
        ("Count the boats in the lower half", [3, 4]),
        ("How many boats are longer than 20 m?", [1, 2, 3]),
        ("How many boats under 50 ft?", [0, 4]),
        ("How many boats are over 70 px long?", [3]),
        ("How many boats between 20 and 35 metres long?", [1, 2]),
        ("How many large boats?", [1, 2, 3]),
        ("How many boats are within 100 m of the pier?", [0, 1, 2]),
        ("How many boats are more than 100 m from the pier?", [3, 4]),
        ("How many boats are not within 20 m of the pier?", [2, 3, 4]),
        ("How many boats are south of the pier?", [2, 3, 4]),
        ("How many white boats over 20 m within 100 m of the pier?", [1]),
        ("How many boats are within 20 m of a boat?", [0, 1]),
        ("How many green boats?", []),
        ("How many boats are not white?", [2, 4]),
        ("How many boats are not longer than 20 m?", [0, 4]),
        ("Within 100 m of the pier, how many boats are there?", [0, 1, 2]),
        ("Among boats over 20 m, how many are white?", [1, 3]),
        ("How many boats are within a 100 m radius of the pier?", [0, 1, 2]),
        ("How many boats in the bottom half are within 500 m of the pier?", [3, 4]),
    ],
)
def test_a_count_is_exactly_the_objects_that_fit(ask, question, expected):
    answer = ask(question)
    assert [one.box for one in answer.evidence] == [HARBOUR["boat"][n].box for n in expected]
    assert (answer.value, type(answer.value)) == (len(expected), int)
    assert answer.status == ("answered" if expected else "not_found")


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Where is the largest boat?", 3),
        ("Find the second longest boat", 2),
        ("Where is the smallest white boat?", 0),
        ("Which boat is farthest from the pier?", 3),
        ("Which red boat is nearest the pier?", 2),
        ("Where is the southernmost boat?", 4),
        ("Where is the largest boat in the top half?", 2),
    ],
)
def test_rankings(ask, question, expected):
    answer = ask(question)
    assert (answer.status, answer.evidence[0].box) == ("answered", HARBOUR["boat"][expected].box)


@pytest.mark.parametrize(
    ("question", "choices", "value"),
    [
        ("Are there more boats than piers?", None, True),
        ("Are there fewer white boats than red boats?", ["Yes", "No"], "No"),
        ("How many more boats than piers are there?", None, 4),
        ("Which half has more boats, the top or the bottom?", None, "top"),
        ("Are there more boats on the left or on the right?", ["Right", "Left"], "Left"),
        ("Which is longer, the pier or the red boat?", ["The red boat", "The pier"], "The pier"),
        ("Are there at least five boats?", None, True),
        ("Are there more than five boats?", None, False),
        ("Are there any boats over 100 m?", None, False),
        ("How long is the largest boat?", None, 50),
        ("Is the largest boat red?", None, False),
        ("Is the largest boat white?", None, True),
        ("Is the smallest boat over 20 m?", None, False),
        ("Is the longest boat near the pier?", None, False),
        ("Is the largest boat in the upper left?", None, False),
        ("Is the largest red boat in the upper left?", None, True),
        ("Are there more white than red boats?", None, True),
        ("How many boats over 40 m and piers?", None, 2),
        ("What is the maximum length of the boats?", None, 50),
        ("What is the minimum boat length?", None, 10),
        ("What is the median length of the boats?", None, 25),
        ("What is the total length of the boats and piers?", None, 227),
        ("What is the total length of the white boats?", None, 85),
        ("What is the area of the pier?", None, 500),
        ("How far is the largest boat from the pier?", None, 456),
        ("How long is the pier?", ["30 ft", "330 ft", "1 km"], "330 ft"),
    ],
)
def test_comparisons_quantities_and_measures(ask, question, choices, value):
    answer = ask(question, choices)
    assert (answer.value, answer.status != "unsure") == (value, True)


def test_a_measure_is_worded_in_the_unit_asked_for_but_kept_in_metres(ask):
    answer = ask("How long is the pier, in feet?")
    assert (answer.value, answer.unit, "328 feet" in answer.text) == (100, "m", True)


def test_with_no_scale_sizes_are_pixels_and_metres_are_not_guessed(ask, write_raster):
    path = write_raster(BLANK, "plain.tif")
    answer = ask("How long is the pier?", raster=Raster(path))
    assert (answer.value, answer.unit) == (200, "px") and "pixels" in answer.notes[0]
    assert ask("How many boats over 20 m?", raster=Raster(path)).status == "unsure"
    assert ask("How long is the pier?", raster=Raster(path, gsd=2)).value == 400


def test_a_doubtful_count_gives_its_range(ask):
    boats = [thing(50 * n + 30, 50, chance=c) for n, c in enumerate((0.99, 0.6, 0.55, 0.4, 0.05))]
    answer = ask("How many boats?", objects={"boat": boats})
    assert (answer.value, answer.range, answer.status) == (3, (1, 4), "unsure")


@pytest.mark.parametrize("question", ["How many cars?", "Is there a car?", "How long is the car?"])
def test_too_coarse_is_not_zero(ask, question):
    answer = ask(question, too_coarse=True)
    assert (answer.value, answer.status, "too coarse" in answer.text) == (None, "unsure", True)


def test_a_missing_anchor_leaves_the_count_unsure(ask):
    assert ask("How many boats are near the ferry?").status == "unsure"


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(1, 0, 1e6, 0, -1, 8.4e6)),
        ("EPSG:4326", Affine(1e-5, 0, 10, 0, -1e-5, 60)),
        ("EPSG:2992", Affine(2, 0, 636000, 0, -2, 852000)),
        ("EPSG:32631", Affine.translation(3e5, 7e6) @ Affine.rotation(30) @ Affine.scale(1, -2)),
    ],
)
def test_metres_and_north_are_true_in_any_crs(write_raster, crs, transform):
    raster, ship = (
        Raster(write_raster(BLANK, crs=crs, transform=transform)),
        thing(700, 300, 200, 20, 40),
    )
    ends = [degrees for end in ship.shape.length for degrees in raster.lonlat(end)]
    bearing, _, metres = Geod(ellps="WGS84").inv(*ends)
    (evidence,) = Layout(raster, [ship]).evidence(["ship"])
    assert evidence.length == pytest.approx(metres, rel=0.006)
    assert evidence.heading == pytest.approx(bearing % 180, abs=0.6)


@given(st.floats(20, 150), st.floats(0.15, 0.8), st.floats(0, 180))
def test_a_slanted_mask_has_its_true_length(length, slimness, degrees):
    outline = shapely.Polygon(thing(100, 100, length, length * slimness, degrees).corners)
    centres = np.indices((200, 200)).T.reshape(-1, 2) + 0.5
    shape, _ = shape_of(centres[shapely.contains_xy(outline, *centres.T)], np.ones(2), {})
    assert shape.length_px == pytest.approx(length, abs=2)
    assert shape.width_px == pytest.approx(length * slimness, abs=2)


def test_halves_and_neighbouring_polygons_add_up(metric):
    census = Census(findings=[thing(500, 500), thing(500, 20), thing(20, 500)], area=metric.bounds)
    halves = [plan_by_rules(f"How many in the {side} half?").region for side in ("left", "right")]
    assert sum(len(limited(metric, census, half).findings) for half in halves) == 3
    parcels = shapely.box(0, 0, 500, 1000), shapely.box(500, 0, 1000, 1000)
    assert sum(len(limited(metric, census, None, one).findings) for one in parcels) == 3


def scene_of(raster, **objects):
    return build_scene(
        raster, {k: Census(findings=v, area=raster.bounds) for k, v in objects.items()}
    )


def test_relations(metric):
    cars = [thing(100 + 12 * n, 100, 14, 8, 90) for n in range(3)]
    lot, van, far = thing(112, 100, 90, 60), thing(160, 100, 20, 8), thing(900, 900, 20, 8)
    scene = scene_of(metric, car=cars, lot=[lot], van=[van, far])
    assert {
        (1, "inside", 4), (5, "overlapping", 4), (1, "next to", 2), (1, "west of", 2),
        (1, "near", 3), (1, "in a row with", 2), (2, "in a row with", 3),
    } <= set(scene.relations)  # fmt: skip
    assert not any(6 in (a, b) for a, _, b in scene.relations)
    assert (scene.totals, scene.objects[5].cell) == ({"car": 3, "van": 2, "lot": 1}, "lower right")


def test_ten_thousand_objects_give_a_small_graph_and_a_short_prompt(metric):
    cars = [thing(5 + 10 * x, 5 + 10 * y, 8, 4) for x in range(100) for y in range(100)]
    scene = scene_of(metric, car=cars)
    assert 10_000 < len(scene.relations) < 100_000
    text = paper_prompt("How many cars?", plan_by_rules("How many cars?"), chunks(scene))
    assert "10000 cars" in text and len(text) < 1200
