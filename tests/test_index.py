import copy
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skyloupe.core.errors import StoreError
from skyloupe.core.geometry import Box
from skyloupe.core.progress import listening
from skyloupe.imagery.raster import Raster
from skyloupe.stores.index import ImageIndex
from skyloupe.stores.token_grid import TokenGrid

TILES = [Box(x, 0, x + 224, 224) for x in (0, 224, 448)]


@pytest.fixture
def image(write_raster, scene):
    pixels = Raster(scene).read(Box(400, 400, 1072, 848), (672, 448))
    return write_raster(pixels.transpose(2, 0, 1))


@pytest.fixture
def passes_for(agent, tmp_path):
    """How many windows a newly opened index has to encode."""

    def count(path, windows=TILES, encoder=agent.toolkit.encoder):
        before = encoder.passes
        list(ImageIndex(Raster(path), encoder, [TILES], tmp_path).grids(windows))
        return encoder.passes - before

    return count


def test_a_tile_is_encoded_once_whatever_the_file_is_called(image, passes_for):
    assert passes_for(image, TILES[:1] * 2) == 1
    assert passes_for(image) == 2
    assert passes_for(shutil.copy(image, image.with_name("renamed.tif"))) == 0


def test_another_image_or_encoder_shares_nothing(agent, image, passes_for, write_raster):
    passes_for(image)
    other = copy.copy(agent.toolkit.encoder)
    other.info = other.info.model_copy(update={"weights": "other"})
    assert passes_for(image, encoder=other) == 3
    assert passes_for(write_raster(np.zeros((3, 448, 672), np.uint8), image.name)) == 3


def test_crops_make_way_for_tiles_within_the_size_limit(image, passes_for, tmp_path):
    passes_for(image)
    passes_for(image, [Box(n, n, n + 100, n + 100) for n in range(16)])
    (file,) = (tmp_path / "indexes").iterdir()
    assert file.stat().st_size <= 1.5 * 672 * 448
    assert passes_for(image) == 0


def test_interrupted_work_is_kept(image, passes_for):
    def interrupt(event):
        if event.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        passes_for(image)
    assert passes_for(image) == 1


def test_threads_share_the_work(agent, image, tmp_path):
    encoder = agent.toolkit.encoder
    index, before = ImageIndex(Raster(image), encoder, [TILES], tmp_path), encoder.passes
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: list(index.grids(TILES)), range(4)))
    assert encoder.passes - before == 3


def test_a_newer_format_is_refused(image, passes_for, tmp_path):
    passes_for(image, [])
    sqlite3.connect(next((tmp_path / "indexes").iterdir())).execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer Skyloupe"):
        passes_for(image)


def test_compression_keeps_similarities():
    random = np.random.default_rng(0)
    encoded = (random.normal(size=(197, 10)) @ random.normal(size=(10, 768)) / 90).astype("f4")
    queries = random.normal(size=(5, 768)).astype("f4") / 28
    grid = TokenGrid.from_bytes(TokenGrid.compress(encoded).to_bytes())
    assert grid.similarity(queries).reshape(196, 5) == pytest.approx(
        encoded[1:] @ queries.T, abs=3e-3
    )
