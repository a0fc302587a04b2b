"""Files that are broken, too large, or not what they claim to be."""

import json
import os
import pickle
import re
import struct
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import rasterio.shutil

from skyloupe.core.errors import ImageError, InputError, ModelError
from skyloupe.formats import areas, features
from skyloupe.imagery.raster import Raster
from skyloupe.models.spec import EncoderSpec
from tests.test_forms import UTM

FORMS = {
    "striped.tif": {"driver": "GTiff"},
    "packed.tif": {"driver": "GTiff", "tiled": True, "compress": "lzw"},
    "jpeg.tif": {"driver": "GTiff", "tiled": True, "compress": "jpeg"},
    "cog.tif": {"driver": "COG", "blocksize": 128},
    "a.jp2": {"driver": "JP2OpenJPEG"},
    "tiled.jp2": {"driver": "JP2OpenJPEG", "blockxsize": 256, "blockysize": 256},
    "a.ntf": {"driver": "NITF"},
    "jp2.ntf": {"driver": "NITF", "ic": "C8"},
    "a.png": {"driver": "PNG"},
    "a.jpg": {"driver": "JPEG"},
    "progressive.jpg": {"driver": "JPEG", "progressive": True},
    "a.webp": {"driver": "WEBP"},
    "a.bmp": {"driver": "BMP"},
    "a.img": {"driver": "HFA"},
}
RAW = "striped.tif", "a.ntf", "a.bmp", "a.img"


def vrt(source, side=64):
    return (
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><VRTRasterBand dataType="Byte">'
        f"<SimpleSource><SourceFilename>{source}</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )


@pytest.fixture
def secret(write_raster, airfield, files):
    """The name under which GDAL would fetch an image from a server of the test's own."""
    write_raster(airfield, "secret.tif")
    yield f"/vsicurl/{files.url}/secret.tif"
    assert not files.sent


@pytest.mark.parametrize(
    ("name", "padded"), [*((n, False) for n in FORMS), *((n, True) for n in FORMS if n not in RAW)]
)
def test_part_of_a_download_is_an_error(airfield, write_raster, tmp_path, name, padded):
    rasterio.shutil.copy(write_raster(airfield), path := tmp_path / name, **FORMS[name])
    whole = path.read_bytes()
    for share in (0.001, 0.3, 0.6, 0.9):
        path.write_bytes(whole[: int(share * len(whole))].ljust(len(whole) * padded, b"\0"))
        with pytest.raises(ImageError, match=f"{name}: .*(truncated|not an image|empty)"):
            Raster(path)


def test_a_whole_jpeg_may_have_stray_bytes_and_padding(airfield, write_raster):
    path = write_raster(airfield, "a.jpg", "JPEG")
    odd = path.read_bytes().replace(b"\xff\xdb", b"??\xff\xdb", 1)
    path.write_bytes(odd + b"a trailer" + bytes(5000))
    assert Raster(path).bounds.width == 672
    path.write_bytes(odd[: len(odd) // 2])
    with pytest.raises(ImageError, match="truncated"):
        Raster(path)


@pytest.mark.parametrize("name", RAW)
def test_zeros_in_raw_pixels_are_owned_up_to(airfield, write_raster, tmp_path, name):
    rasterio.shutil.copy(write_raster(airfield), path := tmp_path / name, **FORMS[name])
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with suppress(ImageError):
        assert re.search("no data|unfinished", Raster(path).caveats[-1])


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "empty"), (b"<html>404</html>", "not an image"), (None, "nodata")]
)
def test_no_model_is_loaded_for_a_useless_file(agent_with, write_raster, data, cause):
    path = write_raster(np.zeros((3, 500, 500), np.uint16), nodata=0)
    if data is not None:
        path.write_bytes(data)
    agent = agent_with()
    agent.toolkit.encoder = None
    with pytest.raises(ImageError, match=f"image.tif: .*{cause}"):
        agent.ask(path, "Where is the ship?")


def test_a_vrt_whose_source_is_gone(tmp_path):
    (tmp_path / "a.vrt").write_text(vrt(tmp_path / "gone.tif"))
    with pytest.raises(ImageError, match=r"gone\.tif"):
        Raster(tmp_path / "a.vrt")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_enormous_claims_are_refused_under_a_cap_on_memory(write_raster, airfield, tmp_path):
    def claim(name, side, count=1, **profile):
        shape = {"width": side, "height": side, "count": count, "dtype": "uint8"}
        rasterio.open(tmp_path / name, "w", "GTiff", sparse_ok=True, **shape, **profile).close()
        return tmp_path / name

    tiles = {"tiled": True, "blockxsize": 4096, "blockysize": 4096}
    (tmp_path / "wide.vrt").write_text(vrt(write_raster(airfield), 10**9))
    jpeg = write_raster(airfield, "a.jpg", "JPEG")
    jpeg.write_bytes(
        jpeg.read_bytes().replace(*(struct.pack(">HH", *s) for s in [(448, 672), (65000, 65000)]))
    )
    refusals = {
        claim("huge.tif", 10**6, **tiles): "the limits are 20 gigapixels",
        claim("hollow.tif", 10**5, **tiles): "too many for a picture",
        claim("deep.tif", 10, 5000): "5,000 bands",
        claim(
            "block.tif", 20_000, 4, **tiles | {"blockxsize": 20_000, "blockysize": 20_000}
        ): "1 GB",
        tmp_path / "wide.vrt": "the limits are",
        jpeg: "too many for a picture",
    }
    script = """
import resource, sys
from skyloupe.imagery.raster import Raster
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        Raster(path)
    except Exception as error:
        print(error)
"""
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output([sys.executable, "-c", script, *refusals], env=one_thread)
    for line, cause in zip(lines.decode().splitlines(), refusals.values(), strict=True):
        assert cause in line


@pytest.mark.parametrize("name", ["fake.tif", "fake.jp2", "fake.png", "fake.img", "fake"])
def test_a_vrt_under_another_name_leads_nowhere(secret, tmp_path, name):
    for source in (secret, tmp_path / "secret.tif"):
        (tmp_path / name).write_text(vrt(source))
        (tmp_path / "named.vrt").write_text(vrt(tmp_path / name))
        for path in (name, "named.vrt"):
            with pytest.raises(ImageError, match="not an image"):
                Raster(tmp_path / path)


@pytest.mark.parametrize("sidecar", [".tif.ovr", ".TIF.OVR", ".tif.msk", ".aux", ".tif.ovr.ovr"])
def test_nor_does_one_that_poses_as_a_sidecar(secret, write_raster, airfield, tmp_path, sidecar):
    (tmp_path / f"image{sidecar}").write_text("EHFA_HEADER_TAG" * (sidecar == ".aux") + vrt(secret))
    with pytest.raises(ImageError, match="no overview or mask"):
        Raster(write_raster(airfield))


@pytest.mark.parametrize("name", ["image.tif", "image.tif.ovr"])
def test_nor_does_a_true_tiff_that_names_its_overviews(secret, write_raster, airfield, name):
    path = write_raster(airfield)
    write_raster(
        airfield, name, adjust=lambda f: f.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=secret)
    )
    with pytest.raises(ImageError, match="names another file"):
        Raster(path)


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp", ".zip", "link.geojson"])
def test_nor_does_a_file_of_areas(secret, files, write_raster, airfield, tmp_path, suffix):
    layer = f'<OGRVRTLayer name="a"><SrcDataSource>{secret}</SrcDataSource></OGRVRTLayer>'
    text, path = f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>", tmp_path / f"areas{suffix}"
    if "link" in suffix:
        crs = {"type": "link", "properties": {"href": f"{files.url}/crs"}}
        text = json.dumps({"type": "FeatureCollection", "crs": crs, "features": []})
    path.write_text(text)
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("areas.shp", text)
    with pytest.raises(InputError, match="Cannot use the areas"):
        areas.read_areas(str(path), Raster(write_raster(airfield, **UTM)))


@pytest.mark.parametrize("limit", ["MAX_FEATURES", "MAX_VERTICES", "MAX_JSON_BYTES"])
def test_the_limits_on_polygons(write_raster, airfield, tmp_path, monkeypatch, limit):
    polygon = {"type": "Polygon", "coordinates": [[[3, 60], [3, 61], [4, 60], [3, 60]]]}
    rows = [{"type": "Feature", "geometry": polygon, "properties": {}}] * 3
    (path := tmp_path / "a.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": rows})
    )
    monkeypatch.setattr(features, limit, 2)
    with pytest.raises(InputError, match="the limit"):
        areas.read_areas(str(path), Raster(write_raster(airfield, **UTM)))


class _Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_cannot_run_code(tmp_path):
    from skyloupe.models.towers import load_towers

    (tmp_path / "weights.pt").write_bytes(pickle.dumps(_Trap(tmp_path / "sprung"), protocol=2))
    with pytest.raises(ModelError):
        load_towers(EncoderSpec(name="ViT-S-32-alt", checkpoint=str(tmp_path / "weights.pt")))
    assert not (tmp_path / "sprung").exists()
