"""Each feature through each interface, cold and warm, at three sizes, with peak memory."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import httpx
import psutil
import typer
from anyio.from_thread import start_blocking_portal
from mcp import Client

from evals.datasets import read_cases
from evals.measuring import seconds, watching_memory
from evals.run import print_table
from evals.serving import server
from evals.size import write_repeated
from skyloupe import Agent, Box
from skyloupe.core.settings import Settings
from skyloupe.imagery.examples import example_jpeg, example_pixels
from skyloupe.imagery.raster import Raster

Ask = Callable[[Path, str, bool], object]
"""Takes an image, a question, and whether to export the answer."""
Interface = Callable[[Path], AbstractContextManager[tuple[Ask, psutil.Process]]]
_TAUGHT = "zorblat"


@contextmanager
def python(folder: Path) -> Iterator[tuple[Ask, psutil.Process]]:
    with Agent() as agent:

        def ask(image: Path, question: str, exports: bool) -> None:
            answer = agent.ask(image, question)
            if exports:
                agent.export(image, answer, folder / "out.geojson")

        yield ask, psutil.Process()


@contextmanager
def command_line(folder: Path) -> Iterator[tuple[Ask, psutil.Process]]:
    def ask(image: Path, question: str, exports: bool) -> None:
        more = ["-o", str(folder / "out.geojson")] * exports
        command = [sys.executable, "-m", "skyloupe", "ask", str(image), question, *more]
        subprocess.run(command, check=True, capture_output=True)

    yield ask, psutil.Process()


@contextmanager
def http(folder: Path) -> Iterator[tuple[Ask, psutil.Process]]:
    with server("serve", folder) as (url, process), httpx.Client(timeout=None) as web:

        def ask(image: Path, question: str, exports: bool) -> None:
            asked = {"image": image.name, "question": question, "thread": image.name}
            web.post(f"{url}/api/ask", json=asked).raise_for_status()
            if exports:
                thread = f"{url}/api/threads/{image.name}"
                web.get(f"{thread}/{web.get(thread).json()[-1]['run']}.geojson").raise_for_status()

        yield ask, process


@contextmanager
def mcp(folder: Path) -> Iterator[tuple[Ask, psutil.Process]]:
    """It writes no files; its export is every page of the evidence."""
    with (
        server("mcp", folder, "--patience", 3600) as (url, process),
        start_blocking_portal() as loop,
        loop.wrap_async_context_manager(Client(f"{url}/mcp")) as client,
    ):

        def ask(image: Path, question: str, exports: bool) -> None:
            offset: int | None = 0
            while offset is not None:
                asked = {"image": image.name, "question": question, "offset": offset}
                page = loop.call(client.call_tool, "ask", asked).structured_content
                offset = page["next_offset"] if exports else None

        yield ask, process


INTERFACES: dict[str, Interface] = {"python": python, "cli": command_line, "http": http, "mcp": mcp}


def main(
    questions: Annotated[Path, typer.Argument(help="needles.jsonl; its first image is used.")],
    megapixels: Annotated[list[int] | None, typer.Option(help="1, 23 and 230 if none.")] = None,
    interface: Annotated[list[str] | None, typer.Option(help=", ".join(INTERFACES))] = None,
    cold: Annotated[list[str] | None, typer.Option(help="Only these interfaces run cold.")] = None,
) -> None:
    """Cold is an image never seen, with the models loaded; a command loads them every time."""
    cases = read_cases(questions, first_images=1)
    count = next(case for case in cases if case.kind == "count")
    find = next(case for case in cases if case.kind == "locate" and case.boxes == count.boxes)
    features = {
        "find": find.question,
        "presence": "Is there a volcano?",
        "count": count.question,
        "export": count.question,
        "describe": "Describe the image.",
        "library": f"Where is the {_TAUGHT}?",
    }
    with TemporaryDirectory() as scratch:
        folder = _prepare(Path(scratch), count.image, count.boxes)
        for size in megapixels or [1, 23, 230]:
            original = folder / f"{size}.tif"
            small = Box.hull(count.boxes).square(1000, Raster(count.image).bounds)
            write_repeated(
                count.image, max(round(size / 23), 1), original, small if size < 5 else None
            )
            columns, seen = dict[str, dict[str, str]](), dict[str, Path]()
            for name in interface or INTERFACES:
                with INTERFACES[name](folder) as (ask, process):
                    for question in features.values() if name != "cli" else ():
                        ask(folder / "warm-up.tif", question, False)
                    cells = columns[name] = {}
                    for feature, question in features.items():
                        is_cold = name in (cold or [name]) or question not in seen
                        if is_cold and feature != "export":
                            seen[question] = _unseen_copy(original)
                        with watching_memory(process, name == "cli") as peak:
                            work = partial(ask, seen[question], question, feature == "export")
                            first, second = seconds(work), seconds(work)
                        shown = f"{first:.1f}" if is_cold and feature != "export" else "-"
                        cells[feature] = f"{shown} / {second:.2f} s, {max(peak):.1f} GB"
            print_table(columns, corner=f"{size} MP: cold / warm")
            for image in folder.glob(f"{size}[.-]*"):
                image.unlink()


def _prepare(scratch: Path, image: Path, boxes: list[Box]) -> Path:
    """A home that has only the models, and a library that knows the boxes by a made-up name."""
    (scratch / "home/cache").mkdir(parents=True)
    (scratch / "home/cache/converted").symlink_to(Settings.load().models_dir)
    os.environ["SKYLOUPE_HOME"], raster = str(scratch / "home"), Raster(image)
    (examples := scratch / _TAUGHT).mkdir()
    for number, box in enumerate(boxes):
        (examples / f"{number}.jpg").write_bytes(example_jpeg(example_pixels(raster, box)))
    adding = [sys.executable, "-m", "skyloupe", "library", "add", examples, "--label", _TAUGHT]
    subprocess.run([*map(str, adding)], check=True, capture_output=True)
    (folder := scratch / "images").mkdir()
    write_repeated(image, 1, folder / "warm-up.tif", Box.hull(boxes).square(600, raster.bounds))
    return folder


def _unseen_copy(image: Path) -> Path:
    shutil.copy(image, copy := image.with_stem(f"{image.stem}-{time.time_ns()}"))
    with copy.open("ab") as file:
        file.write(copy.name.encode())
    return copy


if __name__ == "__main__":
    typer.run(main)
