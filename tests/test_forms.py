"""The same ground gives the same picture, and the same places, in every form."""

import numpy as np
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from PIL import Image, ImageOps
from pyproj import CRS, Transformer
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, calculate_default_transform

from skyloupe.core.errors import ImageError, InputError
from skyloupe.core.geometry import Box
from skyloupe.core.regions import Region
from skyloupe.core.settings import Settings
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.sample import FEATURES
from skyloupe.tools.places import as_viewed, distance, region_shape

UTM = {"crs": "EPSG:32631", "transform": Affine(0.5, 0, 500_000, 0, -0.5, 6_650_000)}  # at 60 N
AIRPLANE = Box(*(edge - 400 for edge in FEATURES["airplane"].box))
RED, GREEN, BLUE, ALPHA = ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha


def picture_of(path, **options):
    raster = Raster(path, **options)
    return raster.view(raster.bounds, raster.bounds.longer_side).transpose(2, 0, 1)


def error(path, expected, **options):
    return np.abs(picture_of(path, **options).astype(int) - expected).mean()


def true_lonlat(x, y):
    to_lonlat = Transformer.from_crs(UTM["crs"], 4326, always_xy=True)
    return to_lonlat.transform(*UTM["transform"] @ (x, y))


def setting(**attributes):
    return lambda file: [setattr(file, *pair) for pair in attributes.items()]


@pytest.mark.parametrize(
    ("name", "options", "loss"),
    [
        ("Zürich Süd #1 (100%)!?.TIF", {}, 0),
        ("long" * 60 + ".tif", {}, 0),
        ("tiled.tif", {"tiled": True, "compress": "deflate", "interleave": "band"}, 0),
        ("cog.tif", {"driver": "COG", "blocksize": 128}, 0),
        ("big.tif", {"bigtiff": "yes"}, 0),
        ("jpeg.tif", {"compress": "jpeg", "photometric": "ycbcr"}, 3),
        ("a.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}, 0),
        ("a.ntf", {"driver": "NITF", "icords": "N"}, 0),
        ("a.img", {"driver": "HFA"}, 0),
        ("really a png.jpg", {"driver": "PNG"}, 0),
        ("A.JPG", {"driver": "JPEG"}, 3),
        ("a.webp", {"driver": "WEBP", "lossless": True}, 0),
        ("a.vrt", {"driver": "VRT"}, 0),
    ],
)
def test_formats(airfield, write_raster, tmp_path, name, options, loss):
    plain, path = write_raster(airfield, **UTM), tmp_path / name
    rasterio.shutil.copy(plain, tmp_path / "draft", **{"driver": "GTiff", **options})
    for draft in tmp_path.glob("draft*"):
        draft.rename(tmp_path / draft.name.replace("draft", name))
    assert error(path, airfield) <= loss
    assert Raster(path).lonlat((100, 200)) == pytest.approx(true_lonlat(100, 200), abs=1e-5)


@pytest.mark.parametrize(
    ("dtype", "white"), [("u2", 255), ("u2", 2047), ("i2", 4095), ("u2", 65535), ("f4", 1)]
)
def test_depths(airfield, write_raster, dtype, white):
    values = airfield / 255 * white
    assert (
        error(write_raster((values if white == 1 else values.round()).astype(dtype)), airfield) < 1
    )


def test_a_sensor_s_dim_counts_fill_the_range_despite_an_untagged_collar(airfield, write_raster):
    noise = np.random.default_rng(0).normal(size=airfield.shape)
    counts = (airfield * 2.0 + noise + 300) * np.reshape([1, 1.6, 1.3], (3, 1, 1))
    counts[..., :200] = -9999
    picture, original = (
        picture_of(write_raster(counts.astype("f4")))[..., 200:],
        airfield[..., 200:],
    )
    assert np.corrcoef(picture.ravel(), original.ravel())[0, 1] > 0.9
    assert 70 < np.median(picture) < 160


@pytest.mark.parametrize(
    ("order", "dtype", "attributes", "guessed"),
    [
        ([2, 1, 0], "u2", {"colorinterp": [BLUE, GREEN, RED]}, False),
        ([2, 1, 0, 1], "u1", {"descriptions": ["Blue", "Green", "Red", "Red edge"]}, False),
        (
            [1, 2, 1, 1, 1, 0],
            "u2",
            {"descriptions": "Coastal_Blue blue green_i green y red".split()},
            False,
        ),
        ([1, 2, 1, 0], "u2", {"descriptions": ["B08", "B02", "B03", "B04"]}, True),
        ([2, 1, 0, 1], "u2", {}, True),
        ([1, 2, 1, 2, 0, 1, 1, 1], "u2", {}, True),
    ],
)
def test_band_orders(airfield, write_raster, order, dtype, attributes, guessed):
    path = write_raster(airfield[order].astype(dtype), adjust=setting(**attributes))
    assert error(path, airfield) < 1
    assert any("set `bands`" in note for note in Raster(path).caveats) == guessed


def test_bands_overrides(airfield, write_raster):
    path = write_raster(airfield[[0, 1, 2, 1]].astype("u2"))
    assert error(path, airfield, bands=Settings.load(bands="1, 2, 3").bands) < 1
    assert not Raster(path, bands=[1, 2, 3]).caveats
    with pytest.raises(ImageError, match="no band 5"):
        Raster(path, bands=[5])
    for wrong in ("0,1,2", "1,2", "rgb"):
        with pytest.raises(InputError, match="3,2,1"):
            Settings.load(bands=wrong)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("P", "a.png"),
        ("P", "a.tif"),
        ("P", "a.gif"),
        ("LA", "a.png"),
        ("1", "a.png"),
        ("CMYK", "a.jpg"),
        ("CMYK", "a.tif"),
        ("RGB", "a.bmp"),
    ],
)
def test_colour_models(airfield, tmp_path, mode, name):
    Image.fromarray(airfield.transpose(1, 2, 0)).convert(mode).save(tmp_path / name)
    shown = np.asarray(Image.open(tmp_path / name).convert("RGB")).transpose(2, 0, 1)
    assert error(tmp_path / name, shown) < 1.5


def test_radar(write_raster):
    random = np.random.default_rng(0)
    returns = random.normal(size=(1, 200, 200, 2)) @ [1, 1j] * random.lognormal(0, 1, (200, 200))
    decibels = np.repeat(20 * np.log10(np.abs(returns)), 4, axis=0)
    for values in (returns.astype("c8"), decibels.astype("f4")):
        picture = picture_of(write_raster(values))
        assert 60 < np.median(picture) < 160 and (picture[0] == picture[2]).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation(airfield, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(airfield.transpose(1, 2, 0)).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file:
        shown = ImageOps.exif_transpose(Image.open(file))
    raster, box = Raster(tmp_path / name), Box(100, 150, 420, 400)
    assert raster.bounds[2:] == shown.size
    assert np.abs(raster.read(box, (320, 250)).astype(int) - shown.crop(box)).mean() < 1


def _left_blank(airfield, kind):
    """Values and a profile in which the left 448 columns, and so the airplane, have no data."""
    seen = np.broadcast_to(np.arange(672) >= 448, (448, 672))
    return {
        "value": (np.where(seen, airfield, 7), {"nodata": 7}),
        "nan": (np.where(seen, airfield / 255, np.nan).astype("f4"), {}),
        "alpha": (np.r_[airfield, [seen * np.uint8(255)]], {"alpha": "yes"}),
        "mask": (airfield, {"adjust": lambda file: file.write_mask(seen)}),
        "black": (airfield * seen, {"compress": "jpeg"}),
        "white": (np.where(seen, airfield, 255), {}),
    }[kind]


@pytest.mark.parametrize("kind", ["value", "nan", "alpha", "mask", "black", "white"])
def test_each_way_of_having_no_data(airfield, write_raster, kind):
    values, profile = _left_blank(airfield, kind)
    raster = Raster(write_raster(values, **profile))
    assert raster.coverage.outline.bounds == pytest.approx((448, 0, 672, 448), abs=8)
    assert np.ptp(raster.view(AIRPLANE, 64)) == 0


def test_near_infrared_that_is_tagged_as_alpha_hides_nothing(airfield, write_raster):
    infrared = airfield[1:2].copy()
    infrared[..., :300] = 0  # as water is
    path = write_raster(np.r_[airfield, infrared], alpha="yes")
    assert Raster(path).coverage.is_full and not error(path, airfield)


def test_glare_that_has_the_nodata_value_is_still_seen(airfield, write_raster):
    glaring = np.where(airfield.min(0) > 240, 255, airfield)
    path = write_raster(np.tile(glaring, (1, 3, 3)), nodata=255)
    assert Raster(path).coverage.is_full and (picture_of(path) == 255).all(0).any()


def test_nodata_is_not_searched_and_nothing_is_found_in_it(agent, airfield, write_raster):
    values, profile = _left_blank(airfield, "mask")
    path = write_raster(values, **profile)
    answer = agent.ask(path, "Where is the airplane?")
    assert answer.status == "not_found" and "67% of the image has no data" in " ".join(answer.notes)
    assert [tile.x1 for tile in agent.toolkit.index(path).levels[0]] == [448, 448]
    for question in ("Is there a ship in the left half?", "How many ships are in the left half?"):
        answer = agent.ask(path, question)
        assert (answer.status, answer.value) == ("unsure", None) and "no data" in answer.text


def test_dark_water_and_bright_cloud_are_data(airfield, write_raster):
    noise = np.random.default_rng(0).normal(0, 2, airfield.shape)
    counts = airfield * 8.0 + 100 + noise
    counts[..., :250] = 30 + noise[..., :250]
    assert Raster(write_raster(counts.astype("u2"))).coverage.is_full
    counts[..., :100] = 0
    assert Raster(write_raster(counts.astype("u2"))).coverage.outline.bounds[0] == 100
    reflectance = np.where(np.arange(672) < 250, noise / 300, counts / 5000)[[2, 1, 0, 1]]
    assert Raster(write_raster(reflectance.astype("f4"))).rendering.bands.numbers == (3, 2, 1)
    clouded = np.where(np.arange(672) < 250, 255, airfield)
    assert Raster(write_raster(clouded, nodata=0)).coverage.is_full


def test_odd_levels(airfield, write_raster):
    assert picture_of(write_raster(airfield // 16)).mean() > 0.7 * airfield.mean()
    assert not error(write_raster(255 - airfield[:1], photometric="miniswhite"), airfield[0])
    dead = np.random.default_rng(0).integers(900, size=airfield.shape) * [[[1]], [[1]], [[0]]]
    assert not picture_of(write_raster(dead.astype("u2")))[2].any()


def test_the_largest_of_several_pictures_is_read(airfield, tmp_path):
    large = Image.fromarray(airfield.transpose(1, 2, 0))
    large.reduce(8).save(tmp_path / "pages.tif", save_all=True, append_images=[large])
    assert not error(tmp_path / "pages.tif", airfield)
    assert "2 pictures" in Raster(tmp_path / "pages.tif").caveats[0]


def test_a_slip_in_a_control_point_does_not_bend_the_image(airfield, write_raster):
    places = [*Box(0, 0, 672, 448).corners, (330, 220)]
    points = [GroundControlPoint(y, x, *true_lonlat(x, y)) for x, y in places]
    points.append(GroundControlPoint(220, 338, *true_lonlat(335, 220)))
    raster = Raster(write_raster(airfield, gcps=points, crs="EPSG:4326"))
    assert raster.pixel_size == pytest.approx((0.5, 0.5), abs=0.005)


def test_a_grey_image_has_no_colours_to_tell(agent, airfield, write_raster):
    answer = agent.ask(write_raster(airfield[:1]), "Is there a red airplane?")
    assert answer.status == "unsure" and "no colour" in answer.text


@pytest.mark.parametrize("world", ["photo.JGW", "PHOTO.jpgw", "PHOTO.wld"])
def test_world_files(airfield, tmp_path, world):
    Image.fromarray(airfield.transpose(1, 2, 0)).save(path := tmp_path / "PHOTO.JPG")
    (tmp_path / world).write_text("0.5\r\n0\r\n0\r\n-0.5\r\n500000.25\r\n6649999.75\r\n")
    assert Raster(path).unit == "px" and "`crs`" in Raster(path).caveats[0]
    (tmp_path / "PHOTO.PRJ").write_text("Projection UTM\nZone 31")  # Arc/Info's, which is not read
    (tmp_path / "PHOTO.aux").write_text("another program's notes")
    by_setting = Raster(path, crs=UTM["crs"])
    (tmp_path / "PHOTO.PRJ").write_text(CRS(UTM["crs"]).to_wkt("WKT1_ESRI"), "utf-8-sig")
    for raster in (by_setting, Raster(path)):
        assert raster.lonlat((9, 7)) == pytest.approx(true_lonlat(9, 7), abs=1e-8)


def _rpcs():
    """A camera that looks straight down on the airfield."""
    (west, north), (east, south) = true_lonlat(0, 0), true_lonlat(672, 448)
    one, along_lon, along_lat = np.eye(20)[:3].tolist()
    return RPC(
        height_off=0, height_scale=1,
        lat_off=north, lat_scale=south - north, long_off=west, long_scale=east - west,
        line_off=-0.5, line_scale=448, line_num_coeff=along_lat, line_den_coeff=one,
        samp_off=-0.5, samp_scale=672, samp_num_coeff=along_lon, samp_den_coeff=one,
    )  # fmt: skip


@pytest.mark.parametrize("basis", ["control points", "RPCs"])
def test_control_points_and_rpcs(airfield, write_raster, basis):
    points = [GroundControlPoint(y, x, *true_lonlat(x, y)) for x, y in Box(0, 0, 672, 448).corners]
    profile = {"rpcs": _rpcs()} if basis == "RPCs" else {"gcps": points, "crs": "EPSG:4326"}
    raster = Raster(write_raster(airfield, **profile))
    assert raster.lonlat((300, 100)) == pytest.approx(true_lonlat(300, 100), abs=1e-6)
    assert raster.georeference.to_pixels(*true_lonlat(300, 100)) == pytest.approx(
        (300, 100), abs=0.1
    )
    assert distance(raster, (0, 0), (300, 400)) == pytest.approx(250, abs=0.3)
    assert basis in raster.caveats[0]


def test_places_and_metres_in_a_crs_in_feet(airfield, write_raster):
    # New York Long Island's false origin is at 74 W, 40 10' N.
    path = write_raster(airfield, crs="EPSG:2263", transform=Affine(1, 0, 984250, 0, -1, 0))
    assert Raster(path).lonlat((0, 0)) == pytest.approx((-74, 40.166667), abs=1e-4)
    assert distance(Raster(path), (0, 0), (100, 0)) == pytest.approx(30.48, abs=0.02)
    assert Raster(write_raster(airfield, "plain.tif")).lonlat((0, 0)) is None


def test_north_is_true_north(airfield, write_raster):
    north = Region(down=-1, compass=True)
    north_is_right = Affine(0, 1, 500_000, 1, 0, 4_000_000)
    raster = Raster(write_raster(airfield, crs="EPSG:32631", transform=north_is_right))
    assert as_viewed(north, raster) == Region(across=1)
    assert as_viewed(Region(down=-1), raster) == Region(down=-1)
    assert region_shape(raster, north).bounds == (336, 0, 672, 448)

    aslant = UTM["transform"] @ Affine.rotation(35)
    raster = Raster(write_raster(airfield, "aslant.tif", crs=UTM["crs"], transform=aslant))
    half, middle = region_shape(raster, north), raster.lonlat(raster.bounds.centre)[1]
    for x, y in np.random.default_rng(0).uniform(0, (672, 448), (200, 2)):
        assert half.contains(shapely.Point(x, y)) == (raster.lonlat((x, y))[1] > middle)


@pytest.mark.parametrize("form", ["south-up", "rotated", "degrees"])
def test_the_same_place_and_metres_on_any_grid(agent, airfield, write_raster, tmp_path, form):
    path = write_raster(airfield, **UTM)
    plain = agent.ask(path, "Where is the airplane?").evidence[0]
    grid = {"crs": UTM["crs"], "width": 672, "height": 448}
    if form == "degrees":  # twice as tall as they are wide
        bounds = rasterio.open(path).bounds
        made = calculate_default_transform(UTM["crs"], 4326, 672, 448, *bounds, resolution=6e-6)
        grid = {"crs": 4326, **dict(zip(("transform", "width", "height"), made, strict=True))}
    elif form == "rotated":
        grid["transform"] = UTM["transform"] @ Affine.rotation(30, (336, 224))
    else:
        grid["transform"] = UTM["transform"] @ Affine(1, 0, 0, 0, -1, 448)
    with WarpedVRT(rasterio.open(path), resampling=Resampling.cubic, **grid) as warped:
        rasterio.shutil.copy(warped, path := tmp_path / "warped.tif", driver="GTiff")

    answer = agent.ask(path, "Where is the airplane?")
    found, raster = answer.evidence[0], Raster(path)
    assert found.lonlat == pytest.approx(plain.lonlat, abs=1.5e-4)
    assert found.length == pytest.approx(plain.length, rel=0.15)
    assert raster.lonlat(found.box.centre) == pytest.approx(found.lonlat, abs=1e-5)
    assert found.box.holds(np.mean(found.corners, axis=0))
