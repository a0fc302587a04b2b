from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from skyloupe.core.geometry import Box
from skyloupe.core.progress import listening, report
from skyloupe.imagery.colour import COLOURS, colour_names
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.source import Source
from skyloupe.stores.database import Shelf

LARGE = np.random.default_rng(0).integers(0, 256, (3, 701, 1031), dtype=np.uint8)
NOISE = LARGE[:, :300, :400]


@pytest.fixture(scope="module")
def kept_ways(tmp_path_factory):
    """In memory, all on a shelf, and on a shelf but for its finest level."""
    folder, rasters = tmp_path_factory.mktemp("ways"), []
    for n, (tiled, shelved) in enumerate([(False, False), (False, True), (True, True)]):
        path = folder / f"{n}.tif"
        with rasterio.open(path, "w", "GTiff", 1031, 701, 3, dtype="uint8", tiled=tiled) as file:
            file.write(LARGE)
        rasters.append(Raster(path, shelf=Shelf(folder / str(n)) if shelved else None))
    return rasters


def test_a_window_is_read_exactly(write_raster):
    window = Raster(write_raster(NOISE)).read(Box(10, 20, 74, 52), (64, 32))
    assert (window == NOISE[:, 20:52, 10:74].transpose(1, 2, 0)).all()


def test_16_bit_is_stretched_once_for_the_whole_image(write_raster):
    ramp = np.tile(np.linspace(100, 2000, 400, dtype=np.uint16), (1, 50, 1))
    raster = Raster(write_raster(ramp))
    dark, bright = (raster.read(Box(x, 0, x + 40, 40), (40, 40)) for x in (0, 360))
    assert dark.shape == (40, 40, 3)
    assert dark.max() < 30 < 225 < bright.min()


@given(
    corner=st.tuples(st.integers(0, 1000), st.integers(0, 600)),
    side=st.integers(1, 1400),
    shown=st.integers(1, 300),
)
def test_every_way_of_keeping_the_pyramid_gives_the_same_pixels(kept_ways, corner, side, shown):
    box = Box(*corner, corner[0] + side, corner[1] + side)
    first, *others = (raster.read(box, (shown, shown)) for raster in kept_ways)
    assert all((first == other).all() for other in others)


def test_a_reduced_window_is_in_the_right_place(write_raster):
    pixels = np.full((1, 2001, 3001), 50, np.uint8)
    pixels[:, 1200:1264, 2400:2464] = 250
    view = Raster(write_raster(pixels)).read(Box(1003, 301, 2603, 1901), (200, 200))[..., 0]
    assert ndimage.center_of_mass(view - 50) == pytest.approx((115.875, 178.125), abs=0.05)


@pytest.mark.parametrize("driver", ["JPEG", "PNG"])
def test_a_large_image_is_decoded_once_even_if_stopped(write_raster, tmp_path, monkeypatch, driver):
    path, shelf, rows = write_raster(LARGE, "image", driver), Shelf(tmp_path / "shelf"), []
    read = Source.read
    monkeypatch.setattr(Source, "read", lambda *given: rows.append(given[2].height) or read(*given))
    with pytest.raises(ZeroDivisionError), listening(lambda event: 1 / 0):
        Raster(path, shelf=shelf)
    assert 0 < sum(rows) < 701
    for _ in range(2):
        Raster(path, shelf=shelf).read(Box(900, 600, 1000, 700), (100, 100))
    assert sum(count for count in rows if count > 1) == 701  # one pixel tests a header


def test_threads_share_a_raster(kept_ways):
    boxes = [Box(n, n, n + 200, n + 200) for n in range(0, 500, 5)]
    with ThreadPoolExecutor(8) as pool:
        for raster in kept_ways:
            pictures = pool.map(raster.view, boxes, [200] * len(boxes))
            for (x1, y1, x2, y2), picture in zip(boxes, pictures, strict=True):
                assert (picture == LARGE[:, y1:y2, x1:x2].transpose(1, 2, 0)).all()


def test_the_time_left_ignores_work_that_was_already_done(monkeypatch):
    events, clock = [], iter([0, 10])
    with monkeypatch.context() as patch, listening(events.append):
        patch.setattr("time.monotonic", clock.__next__)
        report("Indexing", 500, 1000)
        report("Indexing", 600, 1000)
    assert [event.seconds_left for event in events] == [None, 40]


@pytest.mark.parametrize(
    ("rgb", "name"),
    [((250, 250, 245), "white"), ((120, 122, 125), "gray"), ((15, 15, 20), "black"),
     ((176, 80, 63), "red"), ((240, 140, 30), "orange"), ((235, 210, 60), "yellow"),
     ((95, 125, 85), "green"), ((120, 150, 180), "blue"), ((140, 115, 85), "brown")],
)  # fmt: skip
def test_colour_names(rgb, name):
    assert COLOURS[colour_names(np.uint8([[rgb]]))[0, 0]] == name
