import numpy as np
import pytest
import rasterio.shutil

from skyloupe.core.errors import ImageError
from skyloupe.core.geometry import Box
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.sample import FEATURES


@pytest.fixture(scope="module")
def cog_bytes(scene):
    rasterio.shutil.copy(scene, path := scene.with_name("cog.tif"), driver="COG", blocksize=256)
    return path.read_bytes()


@pytest.fixture
def cog(cog_bytes, tmp_path):
    (tmp_path / "cog.tif").write_bytes(cog_bytes)
    return tmp_path / "cog.tif"


def test_a_cog_is_read_by_range(agent, files, cog, scene):
    url = f"{files.url}/cog.tif?signature=secret"
    answer = agent.ask(url, "Is there an airplane in the upper left?")
    assert answer.evidence[0].box.holds(FEATURES["airplane"].centre)
    assert answer.evidence[0].lonlat == Raster(scene).lonlat(answer.evidence[0].box.centre)
    assert sum(files.sent) < cog.stat().st_size / 2
    assert "secret" not in answer.model_dump_json() + str(agent.toolkit.cache.entries())


@pytest.mark.parametrize("tags", [True, False])
def test_a_file_that_changes_on_its_server(agent, files, write_raster, tags):
    files.tags, seen = tags, []
    for level in (50, 200):
        write_raster(np.full((1, 600, 600), level, np.uint8), driver="COG", compress="none")
        opened = agent.toolkit.open(f"{files.url}/image.tif")
        seen.append(opened.fingerprint)
        assert opened.raster.read(Box(0, 0, 9, 9), (9, 9)).max() == level
    assert seen[0] != seen[1]


def test_a_change_while_it_is_being_read(files, cog):
    raster = Raster(f"{files.url}/cog.tif")
    cog.touch()
    with pytest.raises(ImageError, match="changed"):
        raster.view(Box(2000, 1500, 2200, 1700), 200)


def test_a_picture_that_is_no_cog(files, write_raster, airfield):
    write_raster(airfield, "a.png", "PNG")
    raster = Raster(f"{files.url}/a.png")
    assert (raster.view(raster.bounds, 672) == airfield.transpose(1, 2, 0)).all()


def test_failures_name_the_url_but_not_its_secrets(files, cog, cog_bytes):
    def failure(name):
        with pytest.raises(ImageError, match=f"{files.url}/{name}: ") as caught:
            Raster(f"{files.url.replace('//', '//me:secret@')}/{name}?key=secret")
        assert "secret" not in str(caught.value)
        return str(caught.value)

    assert "404" in failure("gone.tif")
    cog.write_bytes(cog_bytes[: len(cog_bytes) * 9 // 10])
    assert "truncated" in failure("cog.tif")
    cog.write_text("<html>Please log in</html>")
    assert "not an image" in failure("cog.tif")
    files.ranges = False
    assert "download the file" in failure("cog.tif")


def test_a_url_is_known_by_all_but_its_signature(agent, files, write_raster, airfield):
    write_raster(airfield, "a b é.tif")
    queries = "id=1&X-Amz-Signature=a", "id=1&X-Amz-Signature=b", "id=2&X-Amz-Signature=a"
    first, again, other = (
        agent.toolkit.open(f"{files.url}/a b é.tif?{query}").fingerprint for query in queries
    )
    assert first == again != other
