import copy
import shutil
import socket

import numpy as np
import pytest

from skyloupe.core.errors import ImageError, InputError, ServerError
from skyloupe.core.plan import Target
from skyloupe.formats.examples import read_examples
from skyloupe.imagery import sample
from skyloupe.models.encoder import unit
from skyloupe.tools.library_lookup import library_lookup, proxy_of


@pytest.fixture
def classes(tmp_path):
    sample.write_examples(tmp_path / "classes/Tennis_Courts", "tennis courts")
    sample.write_examples(tmp_path / "classes/airplane", "airplane")
    return tmp_path / "classes"


def test_class_folders(classes):
    (classes / "airplane/._0.png").write_text("a Finder sidecar")
    examples = read_examples(classes)
    assert sorted(example.text for example in examples) == ["airplane"] * 5 + ["tennis courts"] * 5


@pytest.mark.parametrize(
    "text",
    [
        'image,caption\nairplane/0.png,"A jet, parked"\n',
        "\ufeffCaption ; Image\r\n\r\nA jet, parked ; airplane\\0.png\r\n;\r\n",
        "My captions\n\nid\tfile_name\ttext\n1\tairplane/0.png\tA  jet, parked",
    ],
)
def test_captions_as_people_save_them(classes, text):
    (classes / "captions.csv").write_bytes(text.encode())
    (example,) = read_examples(classes / "captions.csv")
    assert (example.image, example.text) == (classes / "airplane/0.png", "a jet, parked")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"image,caption\nairplane/0.png,ok\nairplane/9.png,gone", r"line 3: there is no image"),
        (b"image,caption\nairplane/0.png,A jet, parked", "line 2: .*quote the caption"),
        (b"image,caption\nairplane/0.png,", "line 2: it needs both"),
        (b'image,caption\nairplane/0.png,"open\nairplane/1.png,x', "line 3"),
        (b"image,caption\nairplane/0.png,caf\xe9", "UTF-8"),
        (b"airplane/0.png,a jet", "header"),
    ],
)
def test_a_bad_caption_file_is_named(classes, data, message):
    (classes / "captions.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_examples(classes / "captions.csv")


def test_adding_is_all_or_nothing_and_never_twice(agent_with, classes):
    agent = agent_with()
    (classes / "airplane/broken.png").write_text("not a picture")
    with pytest.raises(ImageError, match="broken"):
        agent.add_examples(classes)
    assert agent.toolkit.library.counts("label") == {}
    (classes / "airplane/broken.png").unlink()
    assert [agent.add_examples(classes).new for _ in range(2)] == [10, 0]


def test_lookup_goes_by_meaning_and_labels_come_first(agent_with, classes):
    agent = agent_with()
    rows = "airplane/0.png,An airplane on grass\nairplane/1.png,A zorblat seen from high above"
    (classes / "captions.csv").write_text(f"image,caption\n{rows}")
    agent.add_examples(classes)
    agent.add_examples(classes / "captions.csv")
    agent = agent_with()  # Qdrant's points are derived data: they come back

    def lookup(name):
        match = library_lookup(agent.toolkit, Target(name=name))
        return match and (match.kind, match.texts)

    assert lookup("tennis court") == ("label", ["tennis courts"])
    assert lookup("aeroplane") == ("label", ["airplane"])
    assert lookup("outdoor tennis court") == ("label", ["tennis courts"])
    assert lookup("zorblat") == ("caption", ["a zorblat seen from high above"])
    assert lookup("basketball court") is None


def test_each_encoder_gets_its_own_vectors(agent_with, classes):
    agent = agent_with()
    agent.add_examples(classes / "airplane")
    shutil.rmtree(classes)
    encoder = agent.toolkit.encoder
    other = copy.copy(encoder)
    other.info = other.info.model_copy(update={"weights": "other"})
    for one, passes in ((encoder, 0), (other, 5), (other, 0)):
        before = one.passes
        assert len(agent.toolkit.library.vectors("label", ["airplane"], one)) == 5
        assert one.passes - before == passes


def test_a_qdrant_server_that_is_down(agent_with, classes):
    with socket.socket() as held, pytest.raises(ServerError, match="Qdrant server"):
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        agent_with(qdrant_url=url).add_examples(classes / "airplane/0.png", "plane")


def test_proxies():
    main, stray = np.eye(2, 8, dtype=np.float32)
    examples = np.stack([main] * 6 + [stray] * 3)
    assert proxy_of(examples, stray, "prototype") == pytest.approx(unit(2 * main + stray))
    assert proxy_of(examples, stray, "clustering") == pytest.approx(main)
    assert proxy_of(examples, stray, "reranking") == pytest.approx(stray)
    assert proxy_of(examples[5:7], stray, "clustering") == pytest.approx(unit(main + stray))
