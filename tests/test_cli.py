import subprocess
import sys

import pytest
from PIL import Image

from skyloupe import Answer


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
        (["library", "add", "nowhere"], "no such file or folder"),
    ],
)
def test_errors_are_one_line(scene, arguments, message):
    result = skyloupe(*(scene if word == "SCENE" else word for word in arguments))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_a_picture_never_overwrites_the_image(tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "image.png")
    assert "image itself" in skyloupe("ask", path, "Where is it?", "--picture", path).stderr


def test_the_demo_takes_every_path(tmp_path):
    result = skyloupe("demo", tmp_path)
    assert result.returncode == 0, result.stderr
    for words in ("drawn scene", "image_image_retrieval", "mllm_answer", "is red", "not found"):
        assert words in result.stdout
    library = skyloupe("library", "list", "--set", f"library={tmp_path / 'library'}")
    assert "5  kx-7 marker" in library.stdout
    assert "0 labels" in skyloupe("library", "list").stdout
