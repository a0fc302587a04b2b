"""What the servers add to a question, and how they bear a crowd."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path
from random import Random
from statistics import median
from typing import Any
from urllib.parse import urlencode

import httpx
import openai
import psutil
import typer
from mcp import Client, StdioServerParameters

from skyloupe import Agent, Answer

app = typer.Typer(add_completion=False)


@contextmanager
def server(*arguments: object) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "skyloupe", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            yield (
                re.findall(r"http://[\d.:]+", process.stderr.readline())[0],
                psutil.Process(process.pid),
            )
        finally:
            process.terminate()


@app.command()
def overhead(image: Path, question: str) -> None:
    """The median time of a warm question through each interface."""
    asked = {"image": image.name, "question": question}
    with Agent(folder=image.parent) as agent:
        times = {"Python": _median_ms(partial(agent.ask, image.name, question))}
    with server("serve", image.parent) as (url, _), httpx.Client(timeout=None) as web:
        times["REST"] = _median_ms(
            lambda: web.post(f"{url}/api/ask", json=asked).raise_for_status()
        )
        chat = openai.OpenAI(base_url=f"{url}/v1", api_key="none").chat.completions
        said: Any = [{"role": "user", "content": f"{image.name}: {question}"}]
        times["OpenAI"] = _median_ms(lambda: chat.create(model="skyloupe", messages=said))

    async def through(target: str | StdioServerParameters) -> float:
        async with Client(target) as client:
            call = partial(asyncio.run_coroutine_threadsafe, loop=asyncio.get_running_loop())
            return await asyncio.to_thread(
                _median_ms, lambda: call(client.call_tool("ask", asked)).result()
            )

    with server("mcp", image.parent) as (url, _):
        times["MCP over HTTP"] = asyncio.run(through(f"{url}/mcp"))
    arguments = ["-m", "skyloupe", "mcp", str(image.parent)]
    stdio = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    times["MCP over stdio"] = asyncio.run(through(stdio))
    for name, ms in times.items():
        typer.echo(f"{name}: {ms:.0f} ms ({ms - times['Python']:+.0f})")


@app.command()
def crowd(folder: Path, questions: list[str], callers: int = 16, total: int = 500) -> None:
    """Each question of each image, from many callers at once. Start with an empty cache."""
    with Agent(folder=folder) as agent:
        cases = [{"image": name, "question": q} for q in questions for name in agent.images()]
    with server("serve", folder) as (url, process), ThreadPoolExecutor(callers) as pool:
        web = httpx.Client(timeout=None)

        def ask(asked: dict[str, str]) -> Answer:
            return Answer(**web.post(f"{url}/api/ask", json=asked).raise_for_status().json())

        ask(cases[0])
        start, cold = time.perf_counter(), [*islice(cycle(cases[1:]), max(callers, len(cases)))]
        replies = pool.map(ask, cold)
        time.sleep(3)
        typer.echo(f"A warm question meanwhile: {_median_ms(partial(ask, cases[0])):.0f} ms")
        answers = [*zip(cold, replies, strict=True)]
        typer.echo(f"{len(cold)} cold questions: {time.perf_counter() - start:.0f} s")
        for done in range(0, total + 1, 100):
            typer.echo(f"After {done} more: {process.memory_info().rss / 1e9:.2f} GB")
            batch = [*islice(cycle(cases), 100 * (done < total))]
            answers += zip(batch, pool.map(ask, batch), strict=True)
    with Agent(folder=folder) as agent:
        alone = {str(one): agent.ask(one["image"], one["question"]).trace for one in cases}
    same = sum(answer.trace == alone[str(asked)] for asked, answer in answers)
    typer.echo(f"{same} of {len(answers)} answers are those that one caller alone gets")


@app.command()
def viewer(image: Path, question: str) -> None:
    """The first view in Chromium, and tiles at every level while `question` is being answered."""
    from playwright.sync_api import sync_playwright

    with server("serve", image.parent) as (url, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for title in ("First view, of a server just started", "In another browser"):
            page, start = browser.new_page(), time.perf_counter()
            with page.expect_response(re.compile("/tiles/"), timeout=0) as first:
                page.goto(f"{url}/?{urlencode({'image': image.name})}", wait_until="commit")
            page.wait_for_selector("#map canvas")
            typer.echo(f"{title}: {time.perf_counter() - start:.2f} s")
        query = first.value.url.partition("?")[2]
        browser.close()
        web, random = httpx.Client(base_url=f"{url}/api", timeout=None), Random(0)
        info = web.get("/info", params={"image": image.name}).json()

        def tile() -> None:
            level = random.randrange((max(info["width"], info["height"]) // 256).bit_length())
            x, y = (random.randrange(info[side]) >> (8 + level) for side in ("width", "height"))
            web.get(f"/tiles/{level}/{x}/{y}?{query}").raise_for_status()

        typer.echo(f"A tile: {_median_ms(tile, 200):.0f} ms")
        asked = {"image": image.name, "question": question}
        with web.stream("POST", "/ask/stream", json=asked) as events:
            lines = events.iter_lines()
            next(line for line in lines if '"message":"Searching for' in line)
            typer.echo(f"A tile, while a question runs: {_median_ms(tile, 200):.0f} ms")
            assert httpx.get(f"{url}/health").json()["under_way"], "the question ended too soon"


def _median_ms(work: Callable[[], object], repeats: int = 30) -> float:
    """After a first run, which is not timed."""
    ends = [(work(), time.perf_counter())[1] for _ in range(repeats + 1)]
    return 1000 * median(end - start for start, end in pairwise(ends))


if __name__ == "__main__":
    app()
