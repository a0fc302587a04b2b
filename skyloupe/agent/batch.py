"""Asking a file of questions of a collection of images."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash
from filelock import FileLock, Timeout

from skyloupe.core.errors import ImageError, InputError, ModelError, StoreError, one_line
from skyloupe.core.progress import report
from skyloupe.core.trace import storable
from skyloupe.formats.exports import earthly_outlines
from skyloupe.formats.labels.records import blaming
from skyloupe.formats.questions import BatchQuestion, find_images, matching, read_questions
from skyloupe.formats.results import BatchRow, as_line, check_results_path, write_results
from skyloupe.imagery.files import public_name
from skyloupe.imagery.source import Source
from skyloupe.stores.journal import Journal
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.provenance import basis

if TYPE_CHECKING:
    from skyloupe.agent.agent import Agent

Work = dict[str, dict[str, BatchQuestion]]
"""For each image, its questions under the keys of their rows."""


@dataclass(frozen=True)
class Batch:
    rows: int
    errors: int
    resumed: int
    """How many of the rows an earlier run had answered."""


def run_batch(
    agent: "Agent",
    questions: Path,
    images: Sequence[str],
    out: Path,
    ray: str | None,
    workers: int | None,
) -> Batch:
    work, names = _work(agent, questions, images)
    check_results_path(out, [questions, *map(Path, chain(images, work))])
    progress, is_text = Path(f"{out}.progress"), out.suffix.lower() != ".gpkg"
    if is_text and out.exists() and out.stat().st_size and not progress.exists():
        raise InputError(f"{out} is there already, and no batch is under way in it. Move it.")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(f"{progress}.lock", timeout=0))
        except Timeout:
            raise InputError(f"Another batch is writing {out}.") from None
        journal, keys = Journal(progress), [key for asked in work.values() for key in asked]
        done, errors = journal.answered() & {*keys}, 0
        if not done and is_text and out.exists() and _is_another(journal, work, names):
            raise InputError(f"{out} holds the answers of another batch. Move it, or name another.")
        left = {
            image: {k: q for k, q in own.items() if k not in done} for image, own in work.items()
        }
        left = {image: own for image, own in left.items() if own}
        if ray and left:
            if ray == "local":  # Ray reads this as it loads, and then keeps to loopback
                os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
            from skyloupe.agent.cluster import Cluster

            rows = stack.enter_context(Cluster(agent, ray, workers)).rows(left)
        else:
            rows = chain.from_iterable(answer_all(agent, *one) for one in left.items())
        # The journal is the record. The file only follows it, for whoever is watching.
        if is_text:
            write_results(journal.rows(key for key in keys if key in done), out)
        report("Answering", len(done), len(keys))
        name_of = {key: names[image] for image, own in left.items() for key in own}
        for count, (key, row) in enumerate(rows, len(done) + 1):
            row.image = name_of[key]
            journal.put(key, row)
            errors += not row.answer
            if is_text:
                with suppress(OSError), out.open("a", encoding="utf-8", newline="") as file:
                    file.write(as_line(row, out))
            report("Answering", count, len(keys))
        write_results(journal.rows(keys), out)
    return Batch(len(keys), errors, len(done))


def answer_all(
    agent: "Agent", image: str, questions: dict[str, BatchQuestion]
) -> Iterator[tuple[str, BatchRow]]:
    """Only what would spoil every row stops it: a model that cannot load, or a full disk."""
    unreadable = None
    for key, asked in questions.items():
        row = error_row(asked, unreadable)
        try:
            if not unreadable:
                answer = agent.ask(image, asked.question, asked.choices)
                row.outlines = earthly_outlines(agent.toolkit.images.get(image).viewed, answer)
                row.answer = answer
        except (ModelError, StoreError, CancelledError):
            raise
        except Exception as error:
            row.error = storable(one_line(error, 1000) or type(error).__name__)
            unreadable = row.error if isinstance(error, ImageError) else None
        yield key, row


def error_row(asked: BatchQuestion, error: str | None) -> BatchRow:
    """Its image is named as it is written, which takes knowing all the others."""
    return BatchRow(image="", question_id=asked.id, question=asked.question, error=error)


def _work(agent: "Agent", file: Path, sources: Iterable[str]) -> tuple[Work, dict[str, str]]:
    """With each image's name in the rows. A row's key holds all that its answer depends on."""
    questions, images = read_questions(file), find_images(sources)
    for asked in questions:
        with blaming(f"{file}, question {asked.id}"):
            try:
                checked_question(asked.question, asked.choices)
            except InputError as error:
                raise ValueError(error) from None
    if not (images or all(asked.image for asked in questions)):
        raise InputError("Give the images to ask about, or an `image` with each question.")
    pairs = defaultdict[str, dict[str, BatchQuestion]](dict, {image: {} for image in images})
    meant = matching([asked.image for asked in questions if asked.image], images)
    for asked in questions:
        for image in [meant[asked.image]] if asked.image else images:
            if pairs[image].setdefault(asked.id, asked) is not asked:
                raise InputError(f"{file}: the id '{asked.id}' is used twice for one image.")
    shared, work, names = basis(agent.toolkit), Work(), _names(pairs)
    for done, (image, name) in enumerate(names.items()):
        report("Looking at the images", done, len(pairs))
        version: object = None
        with suppress(ImageError):
            files = Source(image, agent.toolkit.images.fence).files_and_sidecars
            # Not the device and inode, which another mount numbers anew.
            version = [f.stamp[2:] if f.path else f.stamp for f in files]
        keyed = ((ascii((shared, name, version, one)), one) for one in pairs[image].values())
        work[image] = {xxhash.xxh3_128_hexdigest(text.encode()): one for text, one in keyed}
    return work, names


def _names(images: Iterable[str]) -> dict[str, str]:
    """A URL's query may be a secret, so those that differ only there are told apart by number."""
    names, seen = {}, Counter[str]()
    for image in images:
        seen[name := storable(public_name(image))] += 1
        names[image] = f"{name}#{seen[name]}" if seen[name] > 1 else name
    return names


def _is_another(journal: Journal, work: Work, names: dict[str, str]) -> bool:
    ours = {(names[image], one.question) for image, own in work.items() for one in own.values()}
    earlier = journal.answered()
    return bool(earlier) and all((r.image, r.question) not in ours for r in journal.rows(earlier))
