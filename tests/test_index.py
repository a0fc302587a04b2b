import copy
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rasterio

from skyloupe.core.errors import StoreError
from skyloupe.core.geometry import Box
from skyloupe.core.progress import listening
from skyloupe.core.settings import Settings
from skyloupe.imagery.source import Source
from skyloupe.stores.cache import Cache
from skyloupe.stores.images import StoredImage
from skyloupe.stores.index import ImageIndex
from skyloupe.stores.token_grid import TokenGrid

TILES = [Box(x, 0, x + 224, 224) for x in (0, 224, 448)]


@pytest.fixture
def image(write_raster, airfield):
    return write_raster(airfield)


@pytest.fixture
def open_index(agent, tmp_path):
    def open_(path, encoder=agent.toolkit.encoder, **settings):
        settings = Settings(home=tmp_path / "home", **settings)
        stored = StoredImage(Source(path), settings, Cache(settings))
        return ImageIndex(stored.raster, encoder, [TILES], stored.hold)

    return open_


@pytest.fixture
def passes_for(open_index):
    """How many windows a newly opened index has to encode."""

    def count(path, windows=TILES, **options):
        index = open_index(path, **options)
        before = index.encoder.passes
        list(index.grids(windows))
        return index.encoder.passes - before

    return count


def test_a_tile_is_encoded_once_whatever_the_file_is_called(image, passes_for):
    assert passes_for(image, TILES[:1] * 2) == 1
    assert passes_for(image) == 2
    renamed = shutil.copy(image, image.with_name("renamed.tif"))
    with rasterio.open(renamed) as dataset:
        dataset.stats()  # as a GIS does on showing it
    assert Path(f"{renamed}.aux.xml").exists()
    assert passes_for(renamed) == 0


def test_another_image_encoder_or_band_order_shares_nothing(agent, image, passes_for, write_raster):
    passes_for(image)
    other = copy.copy(agent.toolkit.encoder)
    other.info = other.info.model_copy(update={"weights": "other"})
    assert passes_for(image, encoder=other) == 3
    assert passes_for(image, bands="3,2,1") == 3
    assert passes_for(write_raster(np.zeros((3, 448, 672), np.uint8), image.name)) == 3


def test_crops_make_way_for_tiles_within_the_size_limit(image, passes_for, open_index):
    passes_for(image)
    passes_for(image, [Box(n, n, n + 100, n + 100) for n in range(16)])
    assert open_index(image).path.stat().st_size <= 1.5 * 672 * 448
    assert passes_for(image) == 0


def test_interrupted_work_is_kept(image, passes_for):
    def interrupt(event):
        if event.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        passes_for(image)
    assert passes_for(image) == 1


def test_threads_share_the_work(agent, image, open_index):
    encoder = agent.toolkit.encoder
    index, before = open_index(image), encoder.passes
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: list(index.grids(TILES)), range(4)))
    assert encoder.passes - before == 3


def test_a_newer_format_is_refused(image, passes_for, open_index):
    sqlite3.connect(open_index(image).path).execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer Skyloupe"):
        passes_for(image)


def test_a_damaged_index_is_made_again(image, passes_for, open_index):
    open_index(image).path.write_bytes(b"damaged" * 1000)
    assert [passes_for(image, TILES[:1]) for _ in range(2)] == [1, 0]


def test_compression_keeps_similarities():
    random = np.random.default_rng(0)
    encoded = (random.normal(size=(197, 10)) @ random.normal(size=(10, 768)) / 90).astype("f4")
    queries = random.normal(size=(5, 768)).astype("f4") / 28
    grid = TokenGrid.from_bytes(TokenGrid.compress(encoded).to_bytes())
    assert grid.similarity(queries).reshape(196, 5) == pytest.approx(
        encoded[1:] @ queries.T, abs=3e-3
    )
