"""Kills, full disks, shared homes and changed files. Nothing is lost, and nothing stale is used."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np
import pyogrio
import pytest
from PIL import Image

from skyloupe import SkyloupeError
from skyloupe.core.errors import ImageError, InputError
from skyloupe.core.geometry import Box
from skyloupe.stores import images
from tests.stand_in import long_answer, quick_agent, work
from tests.test_forms import UTM

resource = pytest.importorskip("resource")
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.stand_in", "pyogrio", "qdrant_client"])


@pytest.fixture(autouse=True)
def every_image_is_large(monkeypatch):
    monkeypatch.setattr(images, "IN_MEMORY_PIXELS", 0)


@pytest.fixture
def image(write_raster, airfield):
    return write_raster(np.tile(airfield, (1, 3, 2)), **UTM)


@pytest.fixture
def examples(tmp_path):
    random = np.random.default_rng(0)
    for label, count in (("old", 2), ("new", 12), ("other", 12)):
        (tmp_path / label).mkdir()
        for n in range(count):
            pixels = random.integers(0, 256, (64, 64, 3), np.uint8)
            Image.fromarray(pixels).save(tmp_path / label / f"{n}.png")
    return tmp_path


def contents(home, image):
    """Every tile's vectors, made where they are not yet stored."""
    with quick_agent(home) as agent:
        index = agent.toolkit.index(image)
        return [grid.to_bytes() for grid in index.grids([*chain(*index.levels)])]


def killed(share, seconds, *job):
    started = PROCESSES.Event()
    process = PROCESSES.Process(target=work, args=job, kwargs={"started": started})
    process.start()
    assert started.wait(60)
    start = time.monotonic()
    process.join(share * seconds)
    process.kill()
    process.join()
    return time.monotonic() - start


def out_of_disk(share, size, *job):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * size), before[1]))
    try:
        with suppress(SkyloupeError):  # any other error is a failure
            work(*job)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("mishap", [killed, out_of_disk])
@pytest.mark.parametrize("task", ["index", "add", "a.gpkg", "a.geojson", "a.csv"])
def test_a_mishap_at_any_point_loses_nothing(tmp_path, image, examples, task, mishap):
    def prepared(name):
        home = tmp_path / name
        with quick_agent(home) as agent:
            agent.add_examples(examples / "old")
            if "." in task:
                agent.export(image, long_answer(2), home / task)
        return task, home, image, home / task if "." in task else examples / "new"

    job = prepared("undisturbed")
    seconds, expected = killed(1, 60, *job), task == "index" and contents(job[1], image)
    made = {"index": "cache/images/*/pyramid*", "add": "library/*"}.get(task, task)
    scale = seconds if mishap is killed else max(f.stat().st_size for f in job[1].glob(made))
    for share in (0.001, 0.15, 0.35, 0.55, 0.75, 0.95):
        _, home, _, target = job = prepared(str(share))
        mishap(share, scale, *job)
        with quick_agent(home) as agent:
            library = agent.toolkit.library
            assert library.counts("label") in ({"old": 2}, {"old": 2, "new": 12})
            if task == "index":
                assert contents(home, image) == expected
            elif task == "add":
                agent.add_examples(target)
                assert len(library.vectors("label", ["new"], agent.toolkit.encoder)) == 12
                assert library.nearest("label", "new", 0)[0][0] == "new"
            else:
                assert len(pyogrio.raw.read(target)[3][0]) in (2, 300)


def test_processes_and_threads_share_a_home(tmp_path, image, examples):
    home = tmp_path / "home"
    jobs = [("index", home, image), ("add", home, image, examples / "new")] * 2
    processes = [PROCESSES.Process(target=work, args=job) for job in jobs]
    for process in processes:
        process.start()
    with quick_agent(home) as agent, ThreadPoolExecutor(12) as pool:
        library = agent.toolkit.library
        tasks = [
            lambda: agent.add_examples(examples / "other"),
            lambda: library.nearest("label", "other", 0),
            lambda: agent.index(image),
            agent.toolkit.cache.prune,
        ]
        list(pool.map(lambda task: task(), tasks * 6))
        for process in processes:
            process.join()
        assert [process.exitcode for process in processes] == [0] * 4
        assert library.counts("label") == {"new": 12, "other": 12}
    assert contents(home, image) == contents(tmp_path / "alone", image)


def test_threads_get_the_answer_that_one_alone_would(agent, airfield, write_raster):
    path = write_raster(airfield[:, ::-1])
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(agent.ask, [path] * 6, ["Where is the airplane?"] * 6))
    agent.toolkit.forget_images()
    assert answers == [agent.ask(path, "Where is the airplane?")] * 6
    record = answers[0].provenance
    assert record.models["encoder"].startswith(f"{agent.settings.encoder}@")
    assert {"skyloupe", "gdal", "onnxruntime"} <= record.versions.keys()


def test_an_image_changed_in_place_with_its_size_and_date_kept(agent, airfield, write_raster):
    path = write_raster(airfield)
    first, before = agent.ask(path, "Where is the airplane?"), path.stat()
    path.write_bytes(write_raster(np.roll(airfield, 200, axis=2), "moved.tif").read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = agent.ask(path, "Where is the airplane?")
    assert second.evidence[0].box.x1 - first.evidence[0].box.x1 == pytest.approx(200, abs=15)
    with pytest.raises(InputError, match="not from"):
        agent.draw(path, "", first, path.with_name("old.png"))


def test_changes_to_sidecars_and_to_a_vrt_s_sources_are_noticed(tmp_path, airfield, write_raster):
    import rasterio.shutil

    source, named = write_raster(airfield), tmp_path / "a.vrt"
    rasterio.shutil.copy(source, named, driver="VRT")
    with quick_agent(tmp_path / "home", crs=UTM["crs"]) as agent:
        before = agent.toolkit.open(named).fingerprint
        write_raster(airfield[::-1])
        assert agent.toolkit.open(named).fingerprint != before
        assert not agent.info(source).centre
        source.with_suffix(".tfw").write_text("1\n0\n0\n-1\n500000\n0\n")
        assert agent.info(source).centre
        with pytest.raises(InputError, match="that is an input"):
            os.link(source, tmp_path / "link.csv")
            agent.export(named, long_answer(1), tmp_path / "link.csv")


def test_pixels_that_change_while_in_use_are_not_stored(tmp_path, airfield, write_raster):
    with quick_agent(tmp_path / "home") as agent:
        index = agent.toolkit.index(write_raster(airfield, tiled=True))
        write_raster(airfield[::-1], tiled=True)
        with pytest.raises(ImageError, match="changed while"):
            next(index.grids([Box(0, 0, 224, 224)]))


def test_stored_objects_depend_on_the_settings_and_the_weights(agent_with, image, tmp_path):
    (weights := tmp_path / "segmenter").mkdir()
    (weights / "model.safetensors").write_text("one")

    def store(**settings):
        return agent_with(**{"segmenter": str(weights), **settings}).toolkit.objects(image)

    store().put("{}", "ship")
    assert store(timeout=5).get("ship")
    for change in ({"bands": "1"}, {"detector": "a/b"}, {"segmenter": "a/b"}, {"runtime": "torch"}):
        assert not store(**change).get("ship")
    (weights / "model.safetensors").write_text("other")
    assert not store().get("ship")


def test_no_pickle_is_written_or_read(tmp_path, image, examples, monkeypatch):
    import qdrant_client.local.persistence  # noqa: F401  it subclasses the unpickler

    for name in ("dump", "dumps", "load", "loads"):
        monkeypatch.setattr(pickle, name, None)
    for _ in range(2):
        with quick_agent(tmp_path / "home") as agent:
            agent.add_examples(examples / "old")
            assert agent.toolkit.library.nearest("label", "old", 0)
            agent.index(image)


def test_the_cache_keeps_to_its_cap_and_to_itself(tmp_path, airfield, write_raster, examples):
    home = tmp_path / "home"
    paths = [write_raster(np.roll(airfield, n, axis=2), f"{n}.tif") for n in range(3)]
    with quick_agent(home) as agent:
        agent.add_examples(examples / "old")
        for path in (*paths, paths[0]):
            agent.index(path)
        cache = agent.toolkit.cache
        assert not cache.prune()  # all are in use
    (home / "cache/images/mine").mkdir()
    *stored, _models = cache.entries()
    assert [entry.name for entry in stored] == [str(paths[n]) for n in (0, 2, 1)]

    with quick_agent(home, cache_gb=2.5 * stored[0].bytes / 1e9) as agent:
        agent.index(paths[0])
    assert [entry.name for entry in cache.entries()][:-1] == [str(paths[n]) for n in (0, 2)]
    library = (home / "library/library.sqlite").read_bytes()
    cache.prune(models=True)
    assert not cache.entries() and (home / "cache/images/mine").exists()
    assert (home / "library/library.sqlite").read_bytes() == library


def test_ctrl_c_stops_cleanly_and_the_work_resumes(agent, scene, write_raster, tmp_path):
    path = shutil.copy(scene, tmp_path / "scene.tif")
    with path.open("ab") as file:
        file.write(b"unseen")
    stored = agent.toolkit.index(path).path
    empty = stored.stat().st_size
    command = [sys.executable, "-m", "skyloupe", "index", path]
    # A shell's background job ignores Ctrl-C, and so would its children.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed)
    while stored.stat().st_size == empty and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1].count("\n"), process.returncode) == (1, 130)
    index, before = agent.toolkit.index(path), agent.toolkit.encoder.passes
    list(index.grids(index.levels[-1]))
    assert agent.toolkit.encoder.passes == before
