import copy
import shutil
import socket
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from skyloupe.core.errors import ImageError, InputError, ServerError
from skyloupe.core.plan import Target
from skyloupe.imagery import sample
from skyloupe.imagery.examples import from_jpeg
from skyloupe.imagery.sample import FEATURES
from skyloupe.models.encoder import unit
from skyloupe.stores.library import Added
from skyloupe.tools.library_lookup import library_lookup, proxy_of
from tests.stand_in import quick_agent
from tests.test_cli import skyloupe


@pytest.fixture
def classes(tmp_path):
    sample.write_examples(tmp_path / "classes/Tennis_Courts", "tennis courts")
    sample.write_examples(tmp_path / "classes/airplane", "airplane")
    return tmp_path / "classes"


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


def test_boxes_are_cropped_with_their_surroundings_and_copies_dropped(tmp_path, scene):
    boxes = [FEATURES[name].box for name in ("airplane", "ship")]
    rows = [f"{scene},thing,{','.join(map(str, box))}" for box in (*boxes, boxes[0].grown(0.6))]
    (tmp_path / "boxes.csv").write_text("\n".join(["image,label,xmin,ymin,xmax,ymax", *rows]))
    with quick_agent(tmp_path) as agent:
        assert agent.add_examples(tmp_path / "boxes.csv") == Added(new=2, already_there=1)
        first, _ = agent.toolkit.library.examples("thing").values()
    assert from_jpeg(first.jpeg).size == (round(1.3 * boxes[0].longer_side),) * 2


def test_show_remove_export_and_import(tmp_path, classes, scene):
    file, home = tmp_path / "shared.skylib", tmp_path / "second"
    with quick_agent(tmp_path / "first") as agent:
        agent.add_examples(classes)
        agent.mark(scene, "700,570,820,700", "airplane", right=False)
        agent.export_library(file)
    with quick_agent(home) as agent:
        library = agent.toolkit.library
        assert [agent.import_library(file).new for _ in range(2)] == [11, 0]
        assert library.marks(agent.toolkit.open(scene).fingerprint)[0].box == (700, 570, 820, 700)
        assert library.nearest("label", "tennis courts", 0.9999)
        shown = skyloupe(
            "library", "show", "airplane", "--picture", tmp_path / "a.png", "--home", home
        )
        assert agent.remove_examples(shown.stdout.split()[0]) == 1
        assert agent.remove_examples("Tennis_Courts") == 5
        assert library.counts("label") == {"airplane": 4}
        assert not library.nearest("label", "tennis courts", 0.9999)
        file.write_bytes(file.read_bytes()[:20_000])
        with pytest.raises(InputError, match="not a whole library"):
            agent.import_library(file)
        assert library.counts("label") == {"airplane": 4}


def test_a_library_of_the_first_format_opens(tmp_path, classes):
    with quick_agent(tmp_path) as agent:
        agent.add_examples(classes)
    with closing(sqlite3.connect(tmp_path / "library/library.sqlite")) as file:
        file.executescript(
            "DROP TABLE hashes; DROP TABLE marks; DROP TABLE revision; PRAGMA user_version = 1"
        )
    with quick_agent(tmp_path) as agent:
        assert agent.toolkit.library.counts("label") == {"airplane": 5, "tennis courts": 5}
        assert agent.add_examples(classes).new == 0


def test_marks_change_the_next_answer_and_a_wrong_one_carries_over(
    agent_with, airfield, write_raster
):
    agent, image = agent_with(), write_raster(airfield)
    found = agent.ask(image, "Where is the airplane?").evidence[0].box
    agent.mark(image, found, "plane", right=False)
    for path in (image, write_raster(np.roll(airfield, 60, axis=2), "moved.tif")):
        evidence = agent.ask(path, "Where is the airplane?").evidence
        assert not any(one.box.overlap(found) for one in evidence)
    agent.mark(image, (20, 30, 60, 70), "aircraft", right=True)
    assert agent.ask(image, "Where is the airplane?").evidence[0].box == (20, 30, 60, 70)


def test_proxies():
    main, stray = np.eye(2, 8, dtype=np.float32)
    examples = np.stack([main] * 6 + [stray] * 3)
    assert proxy_of(examples, stray, "prototype") == pytest.approx(unit(2 * main + stray))
    assert proxy_of(examples, stray, "clustering") == pytest.approx(main)
    assert proxy_of(examples, stray, "reranking") == pytest.approx(stray)
    assert proxy_of(examples[5:7], stray, "clustering") == pytest.approx(unit(main + stray))
