"""With `folder` set, nothing outside it is read and no URL is fetched."""

import shutil

import numpy as np
import pytest
import rasterio.shutil

from skyloupe.core.errors import ForbiddenError, ImageError
from tests.objects import UTM
from tests.stand_in import quick_agent


@pytest.fixture
def secret(write_raster):
    return write_raster(np.full((1, 32, 32), 99, "u1"), "secret.tif", **UTM)


@pytest.fixture
def served(tmp_path, secret):
    (folder := tmp_path / "served").mkdir()
    shutil.copy(secret, folder / "own.tif")
    return folder


@pytest.fixture
def fenced(tmp_path, served):
    with quick_agent(tmp_path / "home", folder=served) as agent:
        yield agent


def vrt(source, band=""):
    inner = band or f"<SimpleSource>{source}<SourceBand>1</SourceBand></SimpleSource>"
    return (
        '<VRTDataset rasterXSize="32" rasterYSize="32">'
        f'<VRTRasterBand dataType="Byte" band="1">{inner}</VRTRasterBand></VRTDataset>'
    )


def named(name, relative=1):
    return f'<SourceFilename relativeToVRT="{relative}">{name}</SourceFilename>'


def test_names_and_links(fenced, served, secret):
    (served / "link.tif").symlink_to(secret)
    (served / "up").symlink_to(secret.parent)
    (served / "inner.tif").symlink_to(served / "own.tif")
    shutil.copy(secret, served / "beside.tif")
    (served / "beside.tif.ovr").symlink_to(secret)
    outside = "../secret.tif", "../none.tif", secret, "link.tif", "up/secret.tif", "beside.tif"
    for name in (*outside, "~/a.tif", "a\0.tif", f"/vsizip/{secret}"):
        with pytest.raises(ForbiddenError):
            fenced.info(name)
    assert fenced.images() == ["beside.tif", "inner.tif", "own.tif"]
    assert fenced.info("inner.tif").width == fenced.info(served / "own.tif").width == 32

    (served / "inner.tif").unlink()
    (served / "inner.tif").symlink_to(secret)
    with pytest.raises(ForbiddenError):
        fenced.info("inner.tif")


def test_what_a_vrt_may_hold(fenced, served, secret, files):
    url = f"{files.url}/secret.tif"
    (served / "inner.vrt").write_text(vrt(named("../secret.tif")))
    warp = f"<GDALWarpOptions><SourceDataset>/vsicurl/{url}</SourceDataset></GDALWarpOptions>"
    texts = [
        *(vrt(named(name)) for name in ("../secret.tif", "inner.vrt", f"/vsicurl/{url}", url)),
        *(vrt(named(name, 0)) for name in (secret, f"GTIFF_DIR:1:{secret}", f"vrt://{secret}")),
        vrt(named("own.tif<!-- -->/../../secret.tif")),
        vrt(f"<sourcefilename>{secret}</sourcefilename>"),
        vrt("", f'<SimpleSource SourceFilename="{secret}"/>'),
        vrt("", named("own.tif")).replace(' band="1"', ' subClass="VRTRawRasterBand"'),
        vrt("", " ").replace('="32">', f'="32" subClass="VRTWarpedDataset">{warp}'),
    ]
    for number, text in enumerate(texts):
        (served / f"{number}.vrt").write_text(text)
        with pytest.raises(ForbiddenError):
            fenced.info(f"{number}.vrt")
    (served / "posing.tif").write_text(texts[0])
    with pytest.raises(ImageError, match="not an image"):
        fenced.info("posing.tif")
    assert not files.sent

    rasterio.shutil.copy(served / "own.tif", served / "plain.vrt", driver="VRT")
    assert fenced.info("plain.vrt").centre == fenced.info("own.tif").centre


def test_urls_only_if_the_owner_allows_them(fenced, served, files, tmp_path):
    with pytest.raises(ForbiddenError, match="allow_urls"):
        fenced.info(f"{files.url}/secret.tif")
    assert not files.sent
    allowing = quick_agent(tmp_path / "home", folder=served, allow_urls=True)
    assert allowing.info(f"{files.url}/secret.tif").width == 32
