"""Batches, on one machine and on Ray, and search across images."""

import csv
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import psutil
import pyogrio
import pytest
from qdrant_client import QdrantClient
from typer.testing import CliRunner

from skyloupe.core.errors import InputError
from skyloupe.core.progress import listening
from skyloupe.formats.questions import find_images, read_questions
from skyloupe.imagery.sample import FEATURES
from skyloupe.interfaces.cli import app
from skyloupe.stores import places
from tests.live import until
from tests.objects import UTM


@pytest.fixture
def asked(tmp_path):
    (path := tmp_path / "questions.txt").write_text(
        "# harbours\nHow many boats?\n\nAny red piers over 1 m?"
    )
    return path


def command(*arguments):
    return [sys.executable, "-m", "skyloupe", "batch", *map(str, arguments)]


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "\ufeffIs it wet, or dry?\r\n\r\n# no\r\n  Any ships? "),
        ("q.csv", '\ufeffQuestion\r\n"Is it wet, or dry?"\r\n\r\nAny ships?'),
        ("q.csv", "sep=;\nID;Question;Choices\n1;Is it wet, or dry?;\n2;Any ships?;\n;;"),
        ("q.jsonl", '{"question": "Is it wet, or dry?"}\n\n{"id": 2, "question": "Any ships?"}\n'),
    ],
)
def test_questions_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    found = [(one.id, one.question, one.choices) for one in read_questions(tmp_path / name)]
    assert found == [("1", "Is it wet, or dry?", ()), ("2", "Any ships?", ())]


def test_images_by_folder_glob_and_list(tmp_path):
    (tmp_path / "b").mkdir()
    for name in ("a.TIF", "b/c [1].png", ".d.tif", "a.tfw"):
        (tmp_path / name).touch()
    (tmp_path / "list.txt").write_text('a.TIF\n"b/c [1].png"\n')
    images = [str(tmp_path / name) for name in ("a.TIF", "b/c [1].png")]
    for sources in [tmp_path], [tmp_path / "**/*"], [tmp_path / "list.txt"], [*images, tmp_path]:
        assert find_images(sources) == images
    with pytest.raises(InputError, match="no images in"):
        find_images([tmp_path / "*.jpg"])


def test_every_format_has_a_row_for_each_pair_and_for_a_bad_image(agent, asked, harbour, tmp_path):
    (tmp_path / "=bad.tif").write_text("no image")
    for name in ("out.jsonl", "out.csv", "out.gpkg"):
        done = agent.batch(asked, tmp_path, tmp_path / name)
        assert (done.rows, done.errors, done.resumed) == (4, 2, 0)
    rows = [*map(json.loads, lines(tmp_path / "out.jsonl"))]
    assert [(r["status"], r.get("value")) for r in rows[1:3]] == [("error", None), ("answered", 5)]
    assert "=bad.tif: it is not an image" in rows[0]["error"]
    assert [row["value"] for row in csv.DictReader(lines(tmp_path / "out.csv"))][2:] == [
        "5",
        "False",
    ]
    counts = [
        pyogrio.read_info(tmp_path / "out.gpkg", f"batch_{n}") for n in ("answers", "objects")
    ]
    assert [one["features"] for one in counts] == [4, 5]
    assert counts[1]["total_bounds"][0] == pytest.approx(3, abs=0.01)

    shutil.copy(harbour, tmp_path / "=bad.tif")
    done = agent.batch(asked, tmp_path, tmp_path / "out.jsonl")
    assert (done.errors, done.resumed, len(lines(tmp_path / "out.jsonl"))) == (0, 2, 4)
    harbour.write_text("changed")
    assert agent.batch(asked, tmp_path, tmp_path / "out.jsonl").errors == 2
    (tmp_path / "mine.csv").write_text("precious")
    with pytest.raises(InputError, match="there already"):
        agent.batch(asked, tmp_path, tmp_path / "mine.csv")


def test_a_question_s_image_is_found_among_the_batch_s(agent, harbour, tmp_path):
    (tmp_path / "im").mkdir()
    shutil.copy(harbour, image := tmp_path / "im/a.tif")
    rows = f"question_id,question,filename\nq7,Count boats,a.tif\nq8,How many boats?,{image}"
    (asked := tmp_path / "q.csv").write_text(rows)
    agent.batch(asked, tmp_path / "im/../im", out := tmp_path / "out.csv")
    read = [*csv.DictReader(lines(out))]
    assert [(row["question_id"], row["value"]) for row in read] == [("q7", "5"), ("q8", "5")]
    assert read[0]["image"] == read[1]["image"]

    times = image.stat()
    image.write_bytes(image.read_bytes())
    os.utime(image, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert agent.batch(asked, tmp_path / "im/../im", out).resumed == 0
    with pytest.raises(InputError, match="another batch"):
        asked.write_text("question\nWhere is the pier?")
        agent.batch(asked, image, out)
    asked.write_text("id,question,image\n1,Any boats?,a.tif\n1,Any piers?,")
    with pytest.raises(InputError, match="used twice"):
        agent.batch(asked, image, tmp_path / "twice.csv")


def test_urls_that_differ_in_their_query_keep_their_own_rows(agent, asked, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/get.tif"
        agent.batch(asked, [f"{url}?id=1", f"{url}?id=2"], out := tmp_path / "out.csv")
        server.shutdown()
    assert [row["image"] for row in csv.DictReader(lines(out))] == [url] * 2 + [f"{url}#2"] * 2


def test_a_search_s_picture_never_replaces_an_image(apron):
    done = CliRunner().invoke(app, ["search", "boat", str(apron.parent), f"--picture={apron}"])
    assert "that is an input" in str(done.exception)


def test_a_killed_batch_resumes_with_no_row_lost_or_repeated(agent, asked, harbour, tmp_path):
    asked.write_text("\n".join(f"How many boats over {n} m?" for n in range(80)))
    with subprocess.Popen(command(asked, harbour, "-o", out := tmp_path / "out.jsonl")) as process:
        until(lambda: len(lines(out)) >= 3)
        process.kill()
    with out.open("a") as file:
        file.write('{"image": "half a li')
    assert 3 <= agent.batch(asked, harbour, out).resumed < 80
    agent.batch(asked, harbour, tmp_path / "whole.jsonl")
    assert lines(out) == lines(tmp_path / "whole.jsonl")


def _sockets(process):
    with suppress(psutil.Error):
        yield from process.net_connections()


def test_ray_gives_the_same_rows_though_a_worker_is_killed(
    agent, agent_with, airfield, write_raster, asked, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # as a batch does first
    from skyloupe.agent import cluster

    monkeypatch.setattr(cluster, "HUGE_PIXELS", 4e5)
    forms = [airfield[:, 64:, n * 30 :] for n in range(4)] + [
        np.tile(airfield[:, :, ::-1], (1, 2, 1))
    ]
    images = [write_raster(one, f"{n}.tif", **UTM) for n, one in enumerate(forms)]
    asked.write_text("question,image\nWhere is the airplane?,\nHow many airplanes?,4.tif")
    (tmp_path / "home/cache").mkdir(parents=True)
    (tmp_path / "home/cache/converted").symlink_to(agent.settings.models_dir)
    driver, out, killed = agent_with(home=tmp_path / "home"), tmp_path / "ray.jsonl", []
    before = driver.toolkit.encoder.passes

    addresses = set()

    def kill_one(event):
        if event.message == "Answering" and event.done and not killed:
            family = psutil.Process().children(recursive=True)
            killed.append(next(p for p in family if "ray::Worker" in "".join(p.cmdline())))
            killed[0].kill()
            sockets = (one for process in family for one in _sockets(process))
            addresses.update(one.laddr.ip for one in sockets if one.status == "LISTEN")

    with listening(kill_one):
        assert driver.batch(asked, images, out, ray="local", workers=2).errors == 0
    assert killed and driver.toolkit.encoder.passes == before
    assert {one.removeprefix("::ffff:") for one in addresses} == {"127.0.0.1"}
    agent.batch(asked, images, tmp_path / "alone.jsonl")
    assert lines(out) == lines(tmp_path / "alone.jsonl")
    assert json.loads(lines(out)[-1])["value"] == 2


@pytest.mark.filterwarnings("ignore:Payload indexes")
@pytest.mark.parametrize("url", [None, "http://qdrant.invalid"])
def test_search_ranks_places_across_images(agent_with, scene, apron, harbour, monkeypatch, url):
    client = QdrantClient(":memory:")  # the server's client, on the one engine that is at hand
    monkeypatch.setattr(places, "server_client", lambda settings: nullcontext(client))
    agent = agent_with(qdrant_url=url)
    for image, thing in (apron, "airplane"), (scene, "running track"):
        agent.ask(image, f"Find the {thing}")
    found = agent.search("a running track", [apron, scene, harbour], top=1)
    assert (found.searched, found.unindexed) == (2, [str(harbour)])
    assert found.hits[0].image == str(scene) and found.hits[0].lonlat
    assert found.hits[0].box.iou(FEATURES["running track"].box) > 0.3
    assert [one.image for one in agent.search("airplanes", apron, top=1).hits] == [str(apron)]
