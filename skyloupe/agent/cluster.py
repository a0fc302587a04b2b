"""A batch on a Ray cluster. A worker takes a whole image, or else tiles of a huge one."""

import copy
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil
from queue import Empty, SimpleQueue
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skyloupe.agent.agent import Agent
from skyloupe.agent.batch import Work, answer_all, error_row
from skyloupe.core.errors import (
    ImageError,
    InputError,
    ModelError,
    ServerError,
    needing_extra,
    one_line,
)
from skyloupe.core.progress import report
from skyloupe.formats.questions import BatchQuestion
from skyloupe.formats.results import BatchRow
from skyloupe.imagery.rendering import Pixels
from skyloupe.imagery.source import Source
from skyloupe.models.encoder import Encoder, Vectors
from skyloupe.models.segmenter import Segmented, Segmenter
from skyloupe.models.spec import EncoderInfo
from skyloupe.tools.provenance import basis

# Read once, as the library loads. It reports to its makers otherwise.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
with needing_extra("ray"):
    import ray

HUGE_PIXELS = 64e6
_TRIES = 3  # an image that kills so many workers becomes an error row
_NO_WORKER_SECONDS = 1800  # a new one may have to download its models


class Worker:
    """Loads each model once, and keeps it for as long as it lives."""

    def __init__(self, settings: dict[str, Any], folder: str) -> None:
        with suppress(OSError):  # so that relative names mean what they do to the driver
            os.chdir(folder)
        self._agent = Agent(**settings)

    def hello(self) -> tuple[str, EncoderInfo]:
        return basis(self._agent.toolkit), self._agent.toolkit.encoder.info

    def answer(self, image: str, asked: dict[str, BatchQuestion]) -> list[tuple[str, BatchRow]]:
        return [*answer_all(self._agent, image, asked)]

    def images(self, pictures: NDArray[np.uint8]) -> Vectors:
        return np.stack([*self._agent.toolkit.encoder.images(pictures.copy())])

    def texts(self, texts: list[str]) -> Vectors:
        return np.stack([*self._agent.toolkit.encoder.texts(texts)])

    def segment(self, picture: Pixels, points: NDArray[np.intp]) -> Segmented:
        return self._agent.toolkit.segmenter.segment(picture.copy(), points)


@dataclass(eq=False)
class _Member:
    actor: Any
    is_ready: bool = False
    is_lost: bool = False


class Cluster:
    """Hands each call to an idle worker. One that dies is replaced, and its call goes to another:
    Ray's own retries would wait for that very worker, whose node may never come back."""

    def __init__(self, agent: Agent, address: str, workers: int | None) -> None:
        self._agent, self._basis = agent, basis(agent.toolkit)
        self._idle: SimpleQueue[_Member | Exception] = SimpleQueue()
        self._members: list[_Member] = []
        self._lock, self._is_closed = threading.Lock(), False
        self._info: EncoderInfo | None = None
        self._owns_ray = not ray.is_initialized()
        try:
            if self._owns_ray:
                own = {"include_dashboard": False} if address == "local" else {}
                ray.init(address, log_to_driver=False, logging_level="ERROR", **own)
        except (ConnectionError, ValueError) as error:
            raise ServerError(f"Cannot reach Ray at {address}: {one_line(error)}") from None
        has = ray.cluster_resources()
        nodes = [n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
        seats = [n["CPU"] / n["GPU"] for n in nodes for _ in range(int(n.get("GPU", 0)))]
        seats = seats or [n["CPU"] for n in nodes] or [1]
        self.size = workers or len(seats)
        # Equal shares that fit in the smallest seat. Above one, Ray takes only whole numbers.
        cores = min(seats) / ceil(self.size / len(seats))
        gpus = 1 / ceil(self.size / len(seats)) if has.get("GPU") else 0
        self.cores = max(int(cores), 1)
        self._start = partial(
            ray.remote(Worker)
            .options(
                num_cpus=int(cores) or int(100 * cores) / 100,
                num_gpus=int(100 * gpus) / 100,
                scheduling_strategy="SPREAD",
            )
            .remote,
            agent.settings.model_dump(exclude_defaults=True),
            os.getcwd(),  # noqa: PTH109
        )
        for _ in range(self.size):
            self._add_worker()

    def rows(self, work: Work) -> Iterator[tuple[str, BatchRow]]:
        """In the order in which they are done."""
        report(f"Waiting for a Ray worker with {self.cores} free CPUs")
        self.encoder_info()
        is_few = len(work) < self.size
        shared = {image: own for image, own in work.items() if is_few or self._is_huge(image)}
        pool = ThreadPoolExecutor(self.size)
        try:
            # No list of them is kept, so that each one's rows are freed once they are written.
            for done in as_completed(
                pool.submit(self._answer, *one) for one in work.items() if one[0] not in shared
            ):
                yield from done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if shared:
            with Agent(**self._agent.settings.model_dump(exclude_defaults=True)) as driver:
                driver.toolkit.encoder = Encoder(_RemoteRuntime(self))
                driver.toolkit.segmenter = _RemoteSegmenter(self)
                for one in shared.items():
                    yield from answer_all(driver, *one)

    def call(self, method: str, *arguments: object) -> Any:
        for _ in range(_TRIES):
            member = self._take()
            try:
                return ray.get(getattr(member.actor, method).remote(*arguments))
            except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
                self._replace(member)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            finally:
                self._idle.put(member)
        raise ImageError(f"{_TRIES} workers died on this image.")

    def encoder_info(self) -> EncoderInfo:
        """Waits for a worker."""
        self._idle.put(self._take())
        assert self._info
        return self._info

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        for member in self._members:
            ray.kill(member.actor)
        if self._owns_ray:
            ray.shutdown()

    def _answer(self, image: str, asked: dict[str, BatchQuestion]) -> list[tuple[str, BatchRow]]:
        try:
            return [*self.call("answer", image, asked)]
        except ImageError as error:
            return [(key, error_row(one, str(error))) for key, one in asked.items()]

    def _is_huge(self, image: str) -> bool:
        with suppress(ImageError):
            source = Source(image, self._agent.toolkit.images.fence)
            return source.width * source.height > HUGE_PIXELS
        return False

    def _take(self) -> _Member:
        deadline = time.monotonic() + _NO_WORKER_SECONDS
        while not self._is_closed:
            with suppress(Empty):
                if isinstance(member := self._idle.get(timeout=0.5), Exception):
                    self._idle.put(member)
                    raise member
                if not member.is_lost:
                    return member
            if any(one.is_ready and not one.is_lost for one in self._members):
                deadline = time.monotonic() + _NO_WORKER_SECONDS
            if time.monotonic() > deadline:
                break
        raise ModelError("No Ray worker could be had. The same command will go on from here.")

    def _replace(self, member: _Member) -> None:
        with self._lock:
            was_lost, member.is_lost = member.is_lost, True
        if not (was_lost or self._is_closed):
            ray.kill(member.actor)
            self._add_worker()

    def _add_worker(self, tries: int = _TRIES) -> None:
        self._members.append(member := _Member(self._start()))

        def greeted(reply: Future[tuple[str, EncoderInfo]]) -> None:
            if self._is_closed:
                return
            if isinstance(error := reply.exception(), ray.exceptions.RayActorError) and tries > 1:
                return self._add_worker(tries - 1)
            if error and any(one.is_ready and not one.is_lost for one in self._members):
                return None
            if error:
                cause = one_line(str(getattr(error, "cause", None) or error)[-300:])
                return self._idle.put(ModelError(f"A Ray worker did not start: {cause}"))
            theirs, info = reply.result()
            self._info = self._info or info
            if theirs != self._basis or info != self._info:
                return self._idle.put(InputError(_UNLIKE))
            member.is_ready = True
            self._idle.put(member)

        member.actor.hello.remote().future().add_done_callback(greeted)


_UNLIKE = (
    "A Ray worker has another version, library, trained model or encoder precision, and would give"
    " other answers. Give all the same `home`, and the same kind of device."
)


class _RemoteRuntime:
    def __init__(self, cluster: Cluster) -> None:
        self.info, self._cluster = cluster.encoder_info(), cluster
        self.workers = cluster.size
        self.batch_size = 32 if self.info.precision == "fp16" else 2 * cluster.cores

    def images(self, pictures: NDArray[np.uint8]) -> Vectors:
        return np.array(self._cluster.call("images", pictures))

    def texts(self, texts: list[str]) -> Vectors:
        return np.array(self._cluster.call("texts", texts))


class _RemoteSegmenter(Segmenter):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.workers = cluster, cluster.size

    def segment(self, picture: Pixels, points: NDArray[np.intp]) -> Segmented:
        found: Segmented = self._cluster.call("segment", picture, points)
        return copy.deepcopy(found)  # what Ray gives is read-only
