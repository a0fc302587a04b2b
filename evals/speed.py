"""Speed and memory, with the alternatives measured side by side in one run."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import typer

from evals.run import print_figures
from evals.scoring import Case, Trial, read_cases
from skyloupe import Agent, Answer, Evidence
from skyloupe.imagery import sample
from skyloupe.models.encoder import unit
from skyloupe.tools.patchify import tile_pyramid

app = typer.Typer(add_completion=False)


@app.command()
def first_answer(questions: Path, images: int = 3) -> None:
    """Time the first `locate` and `absent` question on each image, with the models loaded.

    Deletes those images' indexes.
    """
    cases = read_cases(questions)
    chosen = [
        next(case for case in cases if (case.image, case.kind) == (image, kind))
        for image in list(dict.fromkeys(case.image for case in cases))[:images]
        for kind in ("locate", "absent")
    ]
    times: dict[tuple[str, str], list[float]] = {}
    with TemporaryDirectory() as scratch:
        warm_up = Path(scratch, "examples")
        sample.write_examples(warm_up)
        for method in ("skyloupe", "imagerag"):
            with Agent(method=method, library=scratch) as agent:
                agent.ask(warm_up / "0.png", f"Describe the marker number {time.time_ns()}.")
                for case in chosen:
                    agent.toolkit.index(case.image).path.unlink()
                    agent.toolkit.forget_images()
                    start, passes = time.perf_counter(), agent.toolkit.encoder.passes
                    agent.ask(case.image, case.question)
                    seconds = time.perf_counter() - start
                    times.setdefault((case.kind, method), []).append(seconds)
                    passes = agent.toolkit.encoder.passes - passes
                    typer.echo(f"{method:9} {seconds:5.1f} s {passes:4} passes  {case.question}")
    for kind in ("locate", "absent"):
        ours, theirs = (sum(times[kind, method]) / images for method in ("skyloupe", "imagerag"))
        typer.echo(f"{kind}: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}x faster")


@app.command()
def first_count(questions: Path, label: str, images: int = 3, slice_px: int = 640) -> None:
    """Time and score the first count on each image against DETR slid over it by SAHI.

    `label` is DETR's name for the thing; if it has none, its boxes count for nothing.
    Needs `pip install sahi`. Deletes those images' indexes and objects.
    """
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    cases = [*{case.image: case for case in reversed(read_cases(questions))}.values()][::-1][
        :images
    ]
    detr = AutoDetectionModel.from_pretrained(
        "huggingface", "facebook/detr-resnet-50", confidence_threshold=0.5, device="cpu"
    )

    def slid(case: Case) -> Answer:
        found = get_sliced_prediction(str(case.image), detr, slice_px, slice_px, verbose=0)
        evidence = [
            Evidence(label=label, score=one.score.value, box=one.bbox.to_xyxy())
            for one in found.object_prediction_list
            if one.category.name == label
        ]
        return Answer(
            text="", value=len(evidence), status="answered", confidence=1, evidence=evidence
        )

    trials: dict[str, list[Trial]] = {"skyloupe": [], "DETR with SAHI": []}
    with Agent() as agent, TemporaryDirectory() as scratch:
        sample.write_examples(Path(scratch), "airplane")
        warm_up = cases[0].model_copy(update={"image": Path(scratch, "0.png")})
        kit = agent.toolkit
        _ = agent.ask(warm_up.image, "How many airplanes?"), kit.segmenter, slid(warm_up)
        methods: list[Callable[[Case], Answer]] = [lambda c: agent.ask(c.image, c.question), slid]
        for case in cases:
            for store in (kit.index(case.image), kit.objects(case.image)):
                store.path.unlink()
            kit.forget_images()
            for (name, done), method in zip(trials.items(), methods, strict=True):
                start, passes = time.perf_counter(), kit.encoder.passes
                answer = method(case)
                seconds, passes = time.perf_counter() - start, kit.encoder.passes - passes
                done.append(
                    Trial(case=case, method=name, answer=answer, seconds=seconds, passes=passes)
                )
    print_figures(trials)


@app.command()
def encoder(image: Path, tiles: int = 32, rounds: int = 3) -> None:
    """Time the default runtime against the stock transformers model in fp32."""
    import torch
    from transformers import AutoModel

    with Agent() as agent:
        tuned, raster = agent.toolkit.encoder, agent.toolkit.raster(image)
        side = tuned.info.side
        windows = tile_pyramid(raster.bounds, side)[1][:tiles]
        pictures = np.stack([raster.read(window, (side, side)) for window in windows])
        stock = AutoModel.from_pretrained(agent.settings.encoder).vision_model
        values = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1

        @torch.inference_mode()
        def plain() -> np.ndarray:
            return torch.cat(
                [stock(batch).pooler_output for batch in torch.split(values, 8)]
            ).numpy()

        def fast() -> np.ndarray:
            return np.stack([vectors[0] for vectors in tuned.images(pictures)])

        cosine = (unit(plain()) * fast()).sum(1).mean()
        rates = np.median([[_seconds(plain), _seconds(fast)] for _ in range(rounds)], axis=0)
    theirs, ours = rates * 1000 / len(pictures)
    typer.echo(
        f"torch fp32 {theirs:.0f} ms a tile, {tuned.info.precision} {ours:.0f} ms: ", nl=False
    )
    typer.echo(f"{theirs / ours:.2f}x, at a mean cosine of {cosine:.4f}")


@app.command(context_settings={"ignore_unknown_options": True})
def memory(command: list[str]) -> None:
    """Run a command, and print the peak memory of all its processes together. Linux only."""
    peaks = peak_memory(command)
    typer.echo("peak {:.2f} GB; {:.2f} GB if shared pages count once a process".format(*peaks))


def peak_memory(command: list[str], quiet: bool = False) -> np.ndarray:
    """In GB: with shared pages counted once, and counted for each process."""
    process, peaks = psutil.Popen(command, stdout=DEVNULL if quiet else None), np.zeros(2)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [member.memory_full_info() for member in (process, *process.children(True))]
            peaks = np.maximum(peaks, np.sum([(m.pss, m.rss) for m in family], axis=0) / 1e9)
        time.sleep(0.25)
    return peaks


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    app()
