"""ImageRAG's visual cue retrieval (its table IV), and its ablations. No language model runs."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from evals.datasets import Case, FirstImages, Images, Kinds, Questions, read_cases, with_images
from evals.run import print_table, tracked
from skyloupe import Agent, Box, Evidence

K, IOUS = 3, (0.1, 0.3)
Variant = dict[str, Any]
# Without a library there is only the fast path. An epsilon of 0 forces its cues, as in table IV;
# with a library, that would keep every question off the slow path.
_FORCED: Variant = {"method": "imagerag", "epsilon": 0}
_BOTH: Variant = {"method": "imagerag", "library": "both"}
ABLATIONS: dict[str, list[Variant]] = {
    "method": [{"method": "skyloupe"}, _FORCED, {"method": "imagerag"}],
    "patching": [_FORCED | {"patching": name} for name in ("grid", "cover")],
    "path": [_BOTH | {"library": name} for name in ("labels", "captions", "both")],
    "proxy": [_BOTH | {"proxy": name} for name in ("prototype", "reranking")],
    "thresholds": [
        *(_BOTH | {"epsilon": epsilon} for epsilon in (0.3, 0.7)),
        *(_BOTH | {"label_delta": delta} for delta in (0.1, 0.2)),
        *(_BOTH | {"caption_delta": delta} for delta in (0.3, 0.7)),
    ],
}


def recall(cues: Sequence[Box], true: Box, iou: float) -> float:
    """Equations 4 and 5. It divides by k, so a lone right cue earns a third."""
    return sum(cue.iou(true) >= iou for cue in cues[:K]) / K


def main(
    questions: Questions,
    images: Images = None,
    kinds: Kinds = None,
    first_images: FirstImages = None,
    ablate: Annotated[list[str] | None, typer.Option(help=", ".join(ABLATIONS))] = None,
    encoder: Annotated[list[str] | None, typer.Option(help="Also with this encoder.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Labelled images, for the slow path.")] = None,
    captions: Annotated[Path | None, typer.Option(help="Captioned ones.")] = None,
) -> None:
    """Mean Recall@3, and the share of questions that have any cue on the true region."""
    if unknown := {*(ablate or [])} - ABLATIONS.keys():
        raise typer.BadParameter(f"--ablate takes {', '.join(ABLATIONS)}, not {unknown.pop()}.")
    cases = with_images(read_cases(questions, images, kinds, first_images, boxed=True))
    variants = [one for name in ("method", *(ablate or [])) for one in ABLATIONS[name]]
    variants += [base | {"encoder": n} for n in encoder or [] for base in ABLATIONS["method"][:2]]
    sources = {"labels": [labels], "captions": [captions], "both": [labels, captions]}
    rows = {}
    with TemporaryDirectory() as scratch:
        for variant in variants:
            title = " ".join(f"{v}" if k == "method" else f"{k}={v}" for k, v in variant.items())
            library = Path(scratch, variant.get("library", "none"))
            is_new = not library.exists()
            with Agent(**variant | {"library": library}) as agent:
                for source in sources.get(library.name, []) if is_new else []:
                    if not source:
                        raise typer.BadParameter("the slow path needs --labels and --captions.")
                    agent.add_examples(source)
                found = [
                    (_cues(agent, case), Box.hull(case.boxes)) for case in tracked(cases, title)
                ]
            scores = {t: [recall(*pair, t) for pair in found] for t in IOUS}
            rows[title] = (
                {f"MR at {t}": f"{mean(scores[t]):.2f}" for t in IOUS}
                | {f"any at {t}": f"{mean(map(bool, scores[t])):.2f}" for t in IOUS}
                | {"has a cue": f"{mean(bool(cues) for cues, _ in found):.2f}"}
            )
    print_table(rows, across=False, corner=f"{len(cases)} questions")


def _cues(agent: Agent, case: Case) -> list[Box]:
    """The graph, stopped before it would ask the multimodal model."""
    asked: Any = {"image": str(case.image), "question": case.question}
    cues: list[Evidence] = []
    for step in agent.graph.stream(asked, stream_mode="updates", interrupt_before=["mllm_answer"]):
        for update in (one for one in step.values() if isinstance(one, dict)):
            if found := [one for search in update.get("searches", [])[:1] for one in search.found]:
                cues = [Evidence(label="", score=one.confidence, box=one.box) for one in found]
            cues = update["answer"].evidence if "answer" in update else update.get("cues", cues)
    return [one.box for one in cues]


if __name__ == "__main__":
    typer.run(main)
