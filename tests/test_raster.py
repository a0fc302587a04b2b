import numpy as np
import pytest
from affine import Affine
from PIL import Image

from skyloupe.core.errors import ImageError
from skyloupe.core.geometry import Box
from skyloupe.core.regions import Region
from skyloupe.imagery.colour import COLOURS, colour_names
from skyloupe.imagery.raster import Raster
from skyloupe.tools.places import as_viewed, distance

NOISE = np.random.default_rng(0).integers(0, 256, (3, 300, 400), dtype=np.uint8)


def test_a_window_is_read_exactly(write_raster):
    window = Raster(write_raster(NOISE)).read(Box(10, 20, 74, 52), (64, 32))
    assert (window == NOISE[:, 20:52, 10:74].transpose(1, 2, 0)).all()


def test_16_bit_is_stretched_once_for_the_whole_image(write_raster):
    ramp = np.tile(np.linspace(100, 2000, 400, dtype=np.uint16), (1, 50, 1))
    raster = Raster(write_raster(ramp))
    dark, bright = (raster.read(Box(x, 0, x + 40, 40), (40, 40)) for x in (0, 360))
    assert dark.shape == (40, 40, 3)
    assert dark.max() < 30 < 225 < bright.min()


def test_boxes_are_in_the_image_as_a_viewer_shows_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    picture = Image.new("RGB", (80, 40))
    picture.paste("white", (0, 0, 20, 20))
    picture.save(tmp_path / "turned.jpg", exif=exif)
    raster = Raster(tmp_path / "turned.jpg")
    assert raster.bounds == Box(0, 0, 40, 80)
    assert raster.read(Box(24, 4, 36, 16), (4, 4)).min() > 240


def test_places_and_metres_in_a_crs_in_feet(write_raster):
    # New York Long Island's false origin is at 74 W, 40 10' N.
    raster = Raster(write_raster(NOISE, crs="EPSG:2263", transform=Affine(1, 0, 984250, 0, -1, 0)))
    assert raster.lonlat((0, 0)) == pytest.approx((-74, 40.166667), abs=1e-4)
    assert distance(raster, (0, 0), (100, 0)) == pytest.approx(30.48, abs=0.02)
    assert Raster(write_raster(NOISE, "plain.tif")).lonlat((0, 0)) is None


def test_north_is_true_north(write_raster):
    north_is_right = Affine(0, 1, 500_000, 1, 0, 4_000_000)
    raster = Raster(write_raster(NOISE, crs="EPSG:32631", transform=north_is_right))
    assert as_viewed(Region(down=-1, compass=True), raster) == Region(across=1)
    assert as_viewed(Region(down=-1), raster) == Region(down=-1)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_half_a_file_is_an_error(tmp_path, suffix):
    path = tmp_path / f"half{suffix}"
    Image.fromarray(NOISE.transpose(1, 2, 0)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match="half"):
        Raster(path).view(Box(0, 0, 400, 300), 400)


@pytest.mark.parametrize(
    ("rgb", "name"),
    [((250, 250, 245), "white"), ((120, 122, 125), "gray"), ((15, 15, 20), "black"),
     ((176, 80, 63), "red"), ((240, 140, 30), "orange"), ((235, 210, 60), "yellow"),
     ((95, 125, 85), "green"), ((120, 150, 180), "blue"), ((140, 115, 85), "brown")],
)  # fmt: skip
def test_colour_names(rgb, name):
    assert COLOURS[colour_names(np.uint8([[rgb]]))[0, 0]] == name
