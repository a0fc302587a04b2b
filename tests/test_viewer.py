"""The viewer, in headless Chromium, on a real server with the real models."""

import json
import re
import shutil

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from skyloupe.core.geometry import Box
from skyloupe.formats.labels.reader import read_labels
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.tiles import levels_of, tile
from skyloupe.interfaces.serving.app import build_app
from skyloupe.interfaces.serving.guard import Policy
from tests.live import running, until
from tests.objects import PLANES, as_detected, thing

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    names = "chromium", "chromium-browser", "google-chrome"
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, agent_with, tmp_path, request):
    """On an empty page, with a server on `tmp_path`. No script may fail, or leave the server."""
    agent, faults = agent_with(folder=tmp_path), []
    with running(build_app(agent, getattr(request, "param", Policy()))) as url:
        with browser.new_context(base_url=url, viewport={"width": 1300, "height": 800}) as context:
            page = context.new_page()
            page.agent, page.server = agent, url
            page.on("pageerror", faults.append)
            page.on("request", lambda sent: url in sent.url or faults.append(sent.url))
            yield page
        assert not faults


def ask(page, question):
    answered = page.locator(".verdict").count()
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_have_count(answered + 1)
    return page.locator(".answer").last


def press(page, name):
    page.get_by_role("button", name=name).last.click()


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path()


def on_screen(page, size, point):
    """Where a pixel is, while the whole image is shown."""
    frame = page.locator("#map").bounding_box()
    zoom = min((frame["width"] - 32) / size[0], (frame["height"] - 32) / size[1])
    middle = np.add((frame["x"], frame["y"]), (frame["width"] / 2, frame["height"] / 2))
    return (middle + zoom * (np.array(point) - np.divide(size, 2))).tolist()


def drag(page, size, box):
    page.mouse.move(*on_screen(page, size, box[:2]))
    page.mouse.down()
    page.mouse.move(*on_screen(page, size, box[2:]), steps=4)
    page.mouse.up()


def test_add_ask_check_correct_export_and_come_back(page, apron, tmp_path):
    size = Image.open(apron).size
    page.goto("/")
    expect(page.get_by_role("heading", name="Add an image")).to_be_visible()
    page.locator("#file").set_input_files(apron)
    expect(page.get_by_role("link", name="apron.png").locator("img")).to_be_visible()
    answer = ask(page, "How many airplanes?")
    expect(answer).to_contain_text("There are 6 airplanes")
    with page.expect_response(re.compile(r"traces/\w+\.png")) as heat:
        press(page, "Heat map")
    assert heat.value.ok
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Why?").click()
    expect(popup.value.get_by_role("heading", name="Look first at")).to_be_visible()

    page.mouse.click(*on_screen(page, size, PLANES[2].centre))
    press(page, "Mark wrong")
    expect(answer).to_contain_text("There are 5 airplanes")
    press(page, "Undo")
    expect(answer).to_contain_text("There are 6 airplanes")
    page.agent.toolkit.segmenter, segmenter = None, page.agent.toolkit.segmenter
    press(page, "Draw a box")
    drag(page, size, Box(340, 280, 440, 360))
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("There are 7 airplanes")
    assert page.agent.toolkit.library.counts("label") == {"airplane": 1}
    assert len(downloaded(page, "CSV").read_text().splitlines()) == 8
    assert Image.open(downloaded(page, "Picture")).width > 1000
    shutil.copy(downloaded(page, "Export labels"), tmp_path / "labels.coco.json")
    (labelled,) = read_labels(tmp_path / "labels.coco.json")
    assert max(one.box.iou(Box(340, 280, 440, 360)) for one in labelled.boxed) > 0.9

    press(page, "Rectangle")
    drag(page, size, Box(40, 380, 880, 660))
    expect(ask(page, "and now?")).to_contain_text("There are 3 airplanes")
    page.goto(page.url)
    expect(page.get_by_role("log").locator(".answer")).to_contain_text(["are 7", "are 3"])
    press(page, "Clear")
    page.agent.toolkit.segmenter, before = segmenter, page.locator("#scale").inner_text()
    page.get_by_role("button", name="airplane 1,").last.click()
    expect(page.locator("#scale")).not_to_have_text(before)
    press(page, "More like this")
    expect(page.locator(".answer").nth(2)).to_contain_text(re.compile("There are [67] airplanes"))


def test_coordinates_a_polygon_and_geojson_by_keyboard_on_a_narrow_screen(page, harbour):
    page.goto("/")
    expect(page.locator("#scale")).to_have_text("50 m")
    page.mouse.move(*on_screen(page, (1000, 1000), (900, 785)))
    expect(page.locator("#position")).to_have_text(re.compile(r"2\.7106\d N, 3\.0040\d E"))
    press(page, "Polygon")
    for corner in (50, 100), (400, 100), (50, 450), (50, 100):
        page.mouse.click(*on_screen(page, (1000, 1000), corner))
    expect(ask(page, "How many boats?")).to_contain_text("There are 2 boats")

    page.set_viewport_size({"width": 380, "height": 700})
    page.get_by_role("button", name="GeoJSON").focus()
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert len(json.loads(download.value.path().read_text())["features"]) == 2
    page.keyboard.press("/")
    expect(page.get_by_label("Question")).to_be_focused()
    expect(page.get_by_role("button", name="Ask", exact=True)).to_be_in_viewport(ratio=1)


def test_no_answer_passes_for_current_after_a_correction(page, harbour):
    page.goto("/")
    ask(page, "How many boats?")
    answer = ask(page, "How many white boats?")
    with page.expect_response(re.compile(r"traces/\w+\.png")) as heat:
        press(page, "Heat map")
    page.mouse.click(*on_screen(page, (1000, 1000), (900, 785)))
    press(page, "Mark wrong")
    expect(answer).to_contain_text("There are 2 white boats")
    expect(page.get_by_role("button", name="CSV")).to_have_count(1)
    press(page, "Update")
    expect(page.locator(".answer").first).to_contain_text("There are 4 boats")

    press(page, "Draw a box")
    page.keyboard.press("Enter")
    expect(page.get_by_label("What is in it?")).to_be_focused()
    ((_, mark),) = page.agent.toolkit.library.marks_and_ids(page.agent.trace().fingerprint)
    page.agent.remove_examples(mark)
    page.reload()
    expect(page.locator(".answer").last).to_contain_text("There are 3 white boats")
    assert heat.value.ok


def test_steps_show_and_can_be_cancelled(page, write_raster):
    write_raster(np.random.default_rng(7).integers(1, 255, (3, 3000, 3000), "u1"))
    page.goto("/?image=image.tif")
    page.get_by_label("Question").fill("Is there a dam?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text("Searching for dam")
    press(page, "Cancel")
    expect(page.get_by_role("button", name="Ask again")).to_be_visible()
    until(lambda: not len(page.agent.jobs))
    assert page.agent.trace().status == "stopped"


def test_ten_thousand_boxes_make_few_elements(page, write_raster):
    cars = [thing(10 + n % 100 * 12, 10 + n // 100 * 12, 10, 4) for n in range(10_000)]
    image = write_raster(np.random.default_rng(8).integers(1, 255, (3, 1300, 1300), "u1"))
    as_detected(page.agent, image, {"car": cars})
    page.goto("/?image=image.tif")
    expect(ask(page, "How many cars?")).to_contain_text("10,000 cars")
    page.mouse.click(*on_screen(page, (1300, 1300), (610, 610)))
    expect(page.locator("#card")).to_contain_text("pixels 605, 608, 615, 612")
    assert page.locator("*").count() < 300


@pytest.mark.parametrize("page", [Policy(token="open sesame")], indirect=True)
def test_a_token_bad_files_and_markup(page, harbour, tmp_path):
    name = "<img src=x onerror=boom()>.tif"
    harbour.rename(tmp_path / name)
    (tmp_path / "broken.tif").write_text("no image")
    page.goto("/")
    for token in "wrong", "open sesame":
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
    page.get_by_role("link", name="broken.tif").click()
    expect(page.locator("#curtain")).to_contain_text("it is not an image")
    page.get_by_role("link", name=name).click()
    ask(page, "How many boats? <img src=x onerror=boom()>")
    expect(page.get_by_role("log").get_by_text("<img src=x onerror=boom()>").first).to_be_visible()
    page.locator("#file").set_input_files(tmp_path / "broken.tif")
    expect(page.locator("#toast")).to_contain_text("Cannot read broken.tif")
    assert not page.locator("img[src=x]").count()


def test_an_upload_replaces_nothing_and_leaves_nothing_behind(agent_with, harbour, tmp_path):
    with running(build_app(agent_with(folder=tmp_path), Policy())) as url:

        def add(name, content=None):
            content = content or harbour.read_bytes()
            return httpx.post(f"{url}/api/images", params={"name": name}, content=content)

        assert add("Harbour.TIFF").json()["name"] == "Harbour (2).TIFF"
        bad = [add(name) for name in ("../a.tif", ".a.tif", "a.vrt", "harbour.tif.ovr")]
        bad.append(add("half.tif", harbour.read_bytes()[:99_999]))
        assert [reply.status_code for reply in bad] == [400] * 5
    assert {one.name for one in tmp_path.glob("*.*")} == {"harbour.tif", "Harbour (2).TIFF"}


def test_tiles_put_the_image_together(write_raster):
    pixels = np.random.default_rng(0).integers(50, 255, (3, 300, 520), "u1")
    raster = Raster(write_raster(pixels))
    rows = [np.hstack([tile(raster, 0, x, y) for x in range(3)]) for y in range(2)]
    assert (np.vstack(rows)[:300, :520] == pixels.transpose(1, 2, 0)).all()
    assert (levels_of(raster), tile(raster, 2, 0, 0).size) == (3, (256, 256))
