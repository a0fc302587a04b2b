"""Speed and memory, with the alternatives measured side by side in one run."""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import psutil
import typer
from PIL import Image

from evals.datasets import Case, read_cases
from evals.measuring import seconds, watching_memory
from evals.run import print_figures, print_table
from evals.scoring import Trial
from skyloupe import Agent, Answer, Box, Evidence
from skyloupe.core.settings import Settings
from skyloupe.imagery import sample
from skyloupe.imagery.raster import Raster
from skyloupe.models.encoder import unit
from skyloupe.models.onnx_runtime import open_session, run, usable_cores
from skyloupe.tools.patchify import tile_pyramid

app = typer.Typer(add_completion=False)


_RIVALS: dict[str, dict[str, str]] = {
    "skyloupe": {},
    "imagerag": {"method": "imagerag"},
    "imagerag on fp32 torch": {"method": "imagerag", "runtime": "torch", "device": "cpu"},
}
_LOADING = """
import sys, torch
from transformers import AutoModel, AutoTokenizer
AutoModel.from_pretrained(sys.argv[1]), AutoTokenizer.from_pretrained(sys.argv[1])
"""


@app.command()
def first_answer(questions: Path, images: int = 3, torch_images: int = 1) -> None:
    """Time first questions with the models loaded. Deletes those images' indexes.

    `imagerag` does the same work whatever is asked, so it gets only the first kind.
    """
    cases = read_cases(questions, first_images=images)
    asked: dict[str, list[Case]] = {
        kind: [*{c.image: c for c in reversed(cases) if c.kind == kind}.values()]
        for kind in ("locate", "absent")
    }
    asked["corner"] = [*map(_with_its_corner, asked["locate"])]
    times: dict[str, dict[str, float]] = {}
    with TemporaryDirectory() as scratch:
        sample.write_examples(Path(scratch, "examples"))
        for name, settings in _RIVALS.items():
            with Agent(library=scratch, **settings) as agent:
                _load(agent, Path(scratch, "examples/0.png"))
                for kind in [*asked][: 1 if settings else None]:
                    taken = []
                    for case in asked[kind][: torch_images if "runtime" in settings else None]:
                        agent.toolkit.index(case.image).path.unlink()
                        agent.toolkit.forget_images()
                        taken.append(seconds(partial(agent.ask, case.image, case.question)))
                    times.setdefault(name, {})[kind] = mean(taken)
    ours = times.pop("skyloupe")
    columns = {
        f"{name}: {t['locate']:.1f} s": {
            kind: f"{t['locate'] / s:.1f}x" for kind, s in ours.items()
        }
        for name, t in times.items()
    }
    print_table({"skyloupe": {kind: f"{s:.1f} s" for kind, s in ours.items()}} | columns)


@app.command()
def further(questions: Path, images: int = 3) -> None:
    """Time new `locate` questions on indexed images, against `direct` on a single tile."""
    cases, ours, theirs = read_cases(questions, None, ["locate"], images), [], []
    with Agent() as agent, Agent(method="direct") as direct, TemporaryDirectory() as scratch:
        for image in dict.fromkeys(case.image for case in cases):
            with closing(sqlite3.connect(agent.index(image))) as index, index:
                index.execute("DELETE FROM windows WHERE NOT is_tile")  # earlier questions' crops
        agent.toolkit.forget_images()
        tile = agent.toolkit.raster(cases[0].image).view(Box(0, 0, 512, 512), 512)
        Image.fromarray(tile).save(path := Path(scratch, "tile.png"))
        direct.ask(path, "Describe it.")
        for case in cases:
            agent.toolkit.open(case.image)
            ours.append(seconds(partial(agent.ask, case.image, case.question)))
            theirs.append(seconds(partial(direct.ask, path, case.question)))
    _compare(f"median of {len(cases)}", median(ours), median(theirs))


@app.command()
def process(image: Path, question: str, rounds: int = 3) -> None:
    """Time a whole `skyloupe ask` on an indexed image, against only loading its encoder."""
    commands = [
        [sys.executable, "-m", "skyloupe", "ask", str(image), question],
        [sys.executable, "-c", _LOADING, Settings.load().encoder],
    ]
    runs = [partial(subprocess.run, one, check=True, capture_output=True) for one in commands]
    taken = [[*map(seconds, runs)] for _ in range(rounds + 1)]
    _compare("a whole process", *np.median(taken[1:], axis=0))


@app.command()
def indexing(image: Path) -> None:
    """The matrix products that indexing does in a second, against bare products of that type.

    Deletes the image's index.
    """
    from transformers import AutoConfig

    with Agent() as agent:
        kit = agent.toolkit
        next(kit.encoder.images([kit.raster(image).read(Box(0, 0, 224, 224), (224, 224))]))
        kit.index(image).path.unlink()
        kit.forget_images()
        before, taken = kit.encoder.passes, seconds(partial(agent.index, image))
        tiles = kit.encoder.passes - before
        config = AutoConfig.from_pretrained(agent.settings.encoder).vision_config
    tokens, width = (config.image_size // config.patch_size) ** 2, config.hidden_size
    # The blocks' linear layers, and the pooling head's for every patch. Attention is not counted.
    layers, inner = config.num_hidden_layers, config.intermediate_size
    products = tokens * width * (layers * (4 * width + 2 * inner) + 3 * width + 2 * inner)
    ours, peak = tiles * products / taken / 1e9, _int8_rate(tokens, width, inner)
    typer.echo(
        f"{tiles} tiles in {taken:.1f} s: {ours:.0f} of {peak:.0f} GMAC/s, {ours / peak:.0%}"
    )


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
                taken, passes = time.perf_counter() - start, kit.encoder.passes - passes
                done.append(
                    Trial(case=case, method=name, answer=answer, seconds=taken, passes=passes)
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
        rates = np.median([[seconds(plain), seconds(fast)] for _ in range(rounds)], axis=0)
    theirs, ours = rates * 1000 / len(pictures)
    typer.echo(
        f"torch fp32 {theirs:.0f} ms a tile, {tuned.info.precision} {ours:.0f} ms: ", nl=False
    )
    typer.echo(f"{theirs / ours:.2f}x, at a mean cosine of {cosine:.4f}")


@app.command(context_settings={"ignore_unknown_options": True})
def memory(command: list[str]) -> None:
    """Run a command, and print the peak memory of all its processes together."""
    with watching_memory(psutil.Process(), only_children=True) as used:
        subprocess.run(command, check=True)
    typer.echo(f"peak {max(used):.2f} GB")


def _load(agent: Agent, image: Path) -> None:
    kit, side = agent.toolkit, agent.toolkit.encoder.info.side
    picture = kit.raster(image).read(Box(0, 0, side, side), (side, side))
    _ = [*kit.encoder.images([picture])], kit.lexicon.things, kit.texts([str(time.time_ns())])
    if agent.settings.method != "skyloupe":
        kit.chats.multimodal().complete([picture, "What is this?"], 1)


def _with_its_corner(case: Case) -> Case:
    x, y = Raster(case.image).bounds.fraction_at(Box.hull(case.boxes).centre)
    corner = f"{'upper' if y < 0.5 else 'lower'} {'left' if x < 0.5 else 'right'}"
    return case.model_copy(update={"question": f"In the {corner} corner: {case.question}"})


def _compare(title: str, ours: float, theirs: float) -> None:
    typer.echo(f"{title}: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f} of it")


def _int8_rate(rows: int, width: int, columns: int, repeats: int = 300) -> float:
    """GMAC/s of a lone int8 product on every core, in the runtime that the encoder uses."""
    weights = onnx.numpy_helper.from_array(np.ones((width, columns), np.int8), "w")
    value, kinds = onnx.helper.make_tensor_value_info, onnx.TensorProto
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "product",
        [value("x", kinds.UINT8, [rows, width])],
        [value("y", kinds.INT32, [rows, columns])],
        [weights],
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=10
    )
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(cores := usable_cores()) as pool:
        onnx.save(model, path := Path(scratch, "product.onnx"))
        session, inputs = open_session(path), [np.ones((rows, width), np.uint8)] * repeats * cores
        best = min(
            seconds(lambda: sum(map(len, pool.map(partial(run, session), inputs))))
            for _ in range(3)
        )
    return len(inputs) * rows * width * columns / best / 1e9


if __name__ == "__main__":
    app()
