import subprocess
import sys

import pytest
from PIL import Image

from skyloupe import Answer
from skyloupe.core.settings import Settings
from skyloupe.stores.cache import Cache


def skyloupe(*arguments, python=()):
    command = [sys.executable, *python, "-m", "skyloupe", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_help_loads_nothing_heavy():
    result = skyloupe("ask", "--help", python=["-X", "importtime"])
    assert "--picture" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "rasterio", "langgraph"))


def test_several_questions_as_json_with_pictures(scene, tmp_path):
    questions = "Where is the airplane?", "Is there a running track?"
    result = skyloupe("ask", scene, *questions, "--json", "--picture", tmp_path / "out.png")
    answers = [Answer.model_validate_json(line) for line in result.stdout.splitlines()]
    assert (result.returncode, result.stderr) == (0, "")
    assert [answer.value for answer in answers] == ["upper left", True]
    assert all(Image.open(tmp_path / f"out-{n}.png").width > 1100 for n in (1, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "nowhere.tif", "Where is it?"], "nowhere.tif: there is no such file"),
        (["ask", __file__, "Where is it?"], "test_cli.py"),
        (["ask", "SCENE", "Where is it?", "--method", "magic"], "Bad setting 'method'"),
        (["ask", "SCENE", "Where is it?", "--picture", "no/folder.png"], "there is no folder"),
        (["info", "caf\udce9.tif"], "not UTF-8"),
        (["info", "SCENE", "--set", "crs=nonsense"], "Bad setting 'crs'"),
        (["library", "add", "nowhere"], "no such file or folder"),
    ],
)
def test_errors_are_one_line(scene, arguments, message):
    result = skyloupe(*(scene if word == "SCENE" else word for word in arguments))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_a_picture_never_overwrites_the_image(tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "image.png")
    assert "that is an input" in skyloupe("ask", path, "Where is it?", "--picture", path).stderr


def test_the_demo_takes_every_path(tmp_path):
    result = skyloupe("demo", tmp_path)
    assert result.returncode == 0, result.stderr
    for words in ("drawn scene", "image_image_retrieval", "mllm_answer", "is red", "not found"):
        assert words in result.stdout
    library = skyloupe("library", "list", "--set", f"library={tmp_path / 'library'}")
    assert "5  kx-7 marker" in library.stdout
    assert "0 labels" in skyloupe("library", "list").stdout


def test_info_and_cache(write_raster, airfield, tmp_path):
    path = write_raster(airfield[[2, 1, 0, 1]].astype("u2") * 8)
    shown = skyloupe("info", path, "--picture", tmp_path / "seen.png").stdout
    assert "3,2,1 as red, green, blue" in shown and "set `bands`" in shown
    assert Image.open(tmp_path / "seen.png").width == 1100

    settings = Settings(home=tmp_path / "home")
    (Cache(settings).hold_image("0" * 32, "[b]port.tif").folder / "index").write_text("x" * 5000)
    assert "[b]port.tif" in skyloupe("cache", "--home", settings.home).stdout
    assert "Freed 5.0 kB" in skyloupe("cache", "prune", "--home", settings.home).stdout
