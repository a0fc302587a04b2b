"""Polygons in, and exports out."""

import csv
import json

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer

from skyloupe.core.errors import InputError
from skyloupe.core.findings import Census
from skyloupe.core.plan import Target
from skyloupe.formats.areas import read_areas
from skyloupe.imagery.raster import Raster
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.scene.census import CensusTaker
from tests.objects import HARBOUR, UTM

PARCELS = {
    "quay": shapely.box(100, 100, 300, 400),
    "empty": shapely.box(400, 100, 600, 400),
    "=half out, with a boat": shapely.box(850, 700, 1200, 850),
    "half out": shapely.box(850, 100, 1200, 300),
    "far away": shapely.box(3000, 100, 3200, 300),
}


@pytest.fixture
def harbour(agent, write_raster):
    """An image whose objects are already in the store."""
    path = write_raster(np.zeros((3, 1000, 1000), np.uint8), **UTM)
    taker = CensusTaker(agent.toolkit, str(path), plan_by_rules("Count the boats"))
    for name, findings in HARBOUR.items():
        taker.keep(Target(name=name), Census(findings=findings, area=taker.area))
    return path


@pytest.fixture
def write_areas(tmp_path):
    def write(name="parcels.geojson", crs="EPSG:4326", shapes=PARCELS, **options):
        to_crs = Transformer.from_crs(UTM["crs"], crs or UTM["crs"], always_xy=True).transform
        placed = shapely.transform(
            [*shapes.values()], lambda x, y: to_crs(*UTM["transform"] @ (x, y)), interleaved=False
        )
        ids, path = np.array([*shapes], dtype=object), str(tmp_path / name)
        wkb = shapely.to_wkb(placed)
        pyogrio.raw.write(
            path, wkb, [ids], ["parcel_id"], crs=crs, geometry_type="Unknown", **options
        )
        return path

    return write


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.geojson", "EPSG:4326"),
        ("a.geojson", "EPSG:3857"),
        ("a b.gpkg", "EPSG:32632"),
        ("a.shp", "EPSG:3857"),
    ],
)
def test_areas_land_in_the_same_place_from_any_file(harbour, write_areas, name, crs):
    areas = read_areas(write_areas(name, crs), Raster(harbour))
    assert [area.id for area in areas] == [*PARCELS]
    assert areas[0].pixels.bounds == pytest.approx(PARCELS["quay"].bounds, abs=0.05)


def test_within_limits_a_question(agent, harbour, write_areas):
    quay = write_areas(shapes={"quay": PARCELS["quay"]})
    answer = agent.ask(harbour, "How many boats are in this area?", within=quay)
    assert (answer.value, answer.status, answer.rows) == (3, "answered", None)
    largest = agent.ask(harbour, "Where is the largest boat?", within=quay)
    assert largest.evidence[0].box == HARBOUR["boat"][2].box
    assert agent.scene(harbour, ["boats", "pier"], within=quay).totals == {"boat": 3, "pier": 1}


def test_each_area_gets_a_row_and_what_was_not_seen_is_unknown(agent, harbour, write_areas):
    answer = agent.ask(harbour, "Which of these 5 parcels have a boat?", within=write_areas())
    assert [(row.value, row.status) for row in answer.rows] == [
        (True, "answered"),
        (False, "not_found"),
        (True, "answered"),
        (None, "unknown"),
        (None, "unknown"),
    ]
    assert answer.value == 2 and "quay" in answer.text
    counts = agent.ask(harbour, "How many boats?", within=write_areas(), each=True)
    assert [row.value for row in counts.rows] == [3, 0, None, None, None]
    assert len(counts.rows[0].evidence) == 3


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_bad_areas_are_refused_with_the_cause(agent, harbour, write_areas, write_raster, tmp_path):
    write_areas("two.gpkg", layer="old")
    (tmp_path / "cut.geojson").write_text('{"type": "FeatureCollection", "feat')
    for within, cause in [
        (write_areas("bare.shp", None), ".prj"),
        (write_areas("points.geojson", shapes={"a": shapely.Point(5, 5)}), "not a polygon"),
        (write_areas("two.gpkg", layer="new"), "old, new"),
        (write_areas("far.geojson", shapes={"a": PARCELS["far away"]}), "overlaps"),
        (tmp_path / "cut.geojson", "cut.geojson"),
        (tmp_path / "none.gpkg", "no such file"),
    ]:
        with pytest.raises(InputError, match=cause):
            agent.ask(harbour, "How many boats?", within=within)
    assert agent.ask(harbour, "Is there a boat?", within=f"{tmp_path}/two.gpkg:new").value is True
    with pytest.raises(InputError, match="not georeferenced"):
        agent.ask(
            write_raster(np.zeros((3, 9, 9), np.uint8), "plain.tif"),
            "Any boats?",
            within=write_areas(),
        )
    with pytest.raises(InputError, match="within"):
        agent.ask(harbour, "How many boats?", each=True)


@pytest.mark.parametrize("name", ["boats.geojson", "boats.gpkg"])
def test_maps_put_objects_in_the_right_place(agent, harbour, tmp_path, name):
    answer = agent.ask(harbour, "How many boats?")
    agent.export(harbour, answer, tmp_path / name)
    meta, _, wkb, columns = pyogrio.raw.read(tmp_path / name)
    centres = shapely.get_coordinates(shapely.centroid(shapely.from_wkb(wkb)))
    assert meta["crs"] == "EPSG:4326"
    assert centres == pytest.approx(np.array([one.lonlat for one in answer.evidence]), abs=1e-6)
    assert [*dict(zip(meta["fields"], columns, strict=True))["length"]] == [10, 25, 30, 50, 12]
    agent.export(harbour, agent.ask(harbour, "How many green boats?"), tmp_path / name)
    assert pyogrio.read_info(tmp_path / name)["features"] == 0


def test_tables_and_the_graph(agent, harbour, write_areas, tmp_path):
    scene = agent.scene(harbour, ["pier", "boat"])
    for name in ("s.csv", "s.coco.json", "s.json"):
        agent.export(harbour, scene, tmp_path / name)
    rows = [*csv.DictReader((tmp_path / "s.csv").read_text().splitlines())]
    assert (len(rows), rows[3]["colour"], rows[3]["cell"]) == (6, "red", "upper left")
    coco = json.loads((tmp_path / "s.coco.json").read_text())
    assert (coco["annotations"][0]["bbox"], coco["categories"][0]["name"]) == (
        [100, 195, 200, 10],
        "pier",
    )
    assert type(scene).model_validate_json((tmp_path / "s.json").read_text()) == scene

    answer = agent.ask(harbour, "Is there a boat?", within=write_areas(), each=True)
    agent.export(harbour, answer, tmp_path / "rows.csv")
    rows = [*csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())]
    assert (rows[2]["id"], rows[3]["status"]) == ("'=half out, with a boat", "unknown")


def test_a_geopackage_keeps_its_other_layers(agent, harbour, write_areas):
    package = write_areas("work.gpkg", layer="mine")
    agent.export(
        harbour, agent.ask(harbour, "Any boats?", within=write_areas(), each=True), package
    )
    assert {name for name, _ in pyogrio.list_layers(package)} == {
        "mine",
        "area_answers",
        "area_objects",
    }


@pytest.mark.parametrize(
    ("question", "values", "words"),
    [
        ("Which parcels don't have a boat?", [False, True], "Yes for 1 of 2 areas: empty."),
        ("Do any of these parcels have a red boat?", [True, False], "quay"),
        ("Count boats by parcel", [3, 0], "3 boats"),
        ("Which parcel has the most boats?", [3, 0], "The most are in quay"),
        ("Which parcel has the largest boat?", None, "It is in area quay."),
        ("Does this parcel have a boat?", None, "Yes."),
    ],
)
def test_ways_of_asking_about_areas(agent, harbour, write_areas, question, values, words):
    within = write_areas(shapes={name: PARCELS[name] for name in ("quay", "empty")})
    answer = agent.ask(harbour, question, within=within)
    assert (answer.rows and [row.value for row in answer.rows]) == values
    assert words in answer.text and answer.status == "answered"


def test_an_export_never_replaces_the_areas(agent, harbour, write_areas):
    answer = agent.ask(
        harbour, "Which residential parcels have a boat?", within=(within := write_areas())
    )
    assert any("residential" in note for note in answer.notes)
    with pytest.raises(InputError, match="input"):
        agent.export(harbour, answer, within)
