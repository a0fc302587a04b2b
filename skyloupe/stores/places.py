"""Vectors for the tiles of many images, in Qdrant: its in-process engine, or a server.

An image's points are followed by one without an `image`, which says how many tiles they cover. So
a kill leaves nothing half-filed that is later trusted.
"""

import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import qdrant_edge as edge
from filelock import FileLock

from skyloupe.core.geometry import Box
from skyloupe.core.settings import Settings
from skyloupe.models.encoder import Vectors
from skyloupe.stores.qdrant import server_client

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

FORMAT_VERSION = 1
_BATCH = 512  # points a request; a server refuses bodies over 32 MB
Payload = dict[str, Any]
Point = tuple[str, list[float], Payload]


class _Engine(Protocol):
    def put(self, points: list[Point]) -> None: ...
    def get(self, ids: list[str]) -> list[Payload]: ...
    def nearest(self, vector: list[float], images: list[str], limit: int) -> list[Payload]: ...


class Places:
    def __init__(self, engine: _Engine) -> None:
        self._engine = engine

    def filed(self, images: Collection[str]) -> dict[str, int]:
        """How many tiles of each image are there, by its fingerprint."""
        return {one["of"]: one["tiles"] for one in self._engine.get([*map(_id, images)])}

    def file(self, image: str, count: int, tiles: Iterator[tuple[Box, Vectors]]) -> None:
        points: list[Point] = []
        for box, vectors in tiles:
            if len(points) >= _BATCH:
                self._engine.put(points)
                points = []
            payload = {"image": image, "box": [*box]}
            points += ((_id(image, box, n), v, payload) for n, v in enumerate(vectors.tolist()))
        if points:
            self._engine.put(points)
            self._engine.put([(_id(image), points[0][1], {"of": image, "tiles": count})])

    def nearest(
        self, vector: Vectors, images: Collection[str], limit: int
    ) -> list[tuple[str, Box]]:
        found = self._engine.nearest(vector.tolist(), [*images], limit)
        return [*dict.fromkeys((one["image"], Box(*one["box"])) for one in found)]


@contextmanager
def open_places(settings: Settings, folder: Path, key: str, width: int) -> Iterator[Places]:
    """`key` and `width` are the encoder's. Without a server, they are kept under `folder`."""
    name = f"skyloupe-places-{FORMAT_VERSION}-{key}"
    if settings.qdrant_url:
        with server_client(settings) as client:
            yield Places(_Server(client, name, width))
        return
    with FileLock(folder.with_suffix(".lock")):  # the engine refuses a second opener
        engine = _Embedded(folder / name, width)
        try:
            yield Places(engine)
        finally:
            engine.shard.close()


class _Embedded:
    def __init__(self, folder: Path, width: int) -> None:
        try:
            self.shard = edge.EdgeShard.load(str(folder))
        except Exception:  # it is new, or a kill has spoilt it; the indexes can fill it again
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            halves = edge.VectorStorageDatatype.Float16
            vectors = edge.EdgeVectorParams(width, edge.Distance.Dot, datatype=halves)
            self.shard = edge.EdgeShard.create(str(folder), edge.EdgeConfig(vectors))
            keyword = edge.PayloadSchemaType.Keyword
            self.shard.update(edge.UpdateOperation.create_field_index("image", keyword))

    def put(self, points: list[Point]) -> None:
        self.shard.update(edge.UpdateOperation.upsert_points([edge.Point(*one) for one in points]))
        self.shard.flush()

    def get(self, ids: list[str]) -> list[Payload]:
        return _payloads(self.shard.retrieve([*ids], with_payload=True, with_vector=False))

    def nearest(self, vector: list[float], images: list[str], limit: int) -> list[Payload]:
        only = edge.Filter(must=[edge.FieldCondition("image", edge.MatchAny(images))])
        near = edge.Query.Nearest(vector)
        return _payloads(
            self.shard.query(edge.QueryRequest(limit, query=near, filter=only, with_payload=True))
        )


class _Server:
    def __init__(self, client: "QdrantClient", name: str, width: int) -> None:
        from qdrant_client import models

        self._client, self._name, self._models = client, name, models
        if not client.collection_exists(name):
            client.create_collection(name, models.VectorParams(size=width, distance="Dot"))
            client.create_payload_index(name, "image", models.PayloadSchemaType.KEYWORD)

    def put(self, points: list[Point]) -> None:
        ids, vectors, payloads = map(list, zip(*points, strict=True))
        self._client.upsert(
            self._name, self._models.Batch(ids=ids, vectors=vectors, payloads=payloads)
        )

    def get(self, ids: list[str]) -> list[Payload]:
        return _payloads(self._client.retrieve(self._name, ids))

    def nearest(self, vector: list[float], images: list[str], limit: int) -> list[Payload]:
        among = self._models.FieldCondition(key="image", match=self._models.MatchAny(any=images))
        only = self._models.Filter(must=among)
        found = self._client.query_points(self._name, vector, query_filter=only, limit=limit)
        return _payloads(found.points)


def _payloads(points: Sequence[Any]) -> list[Payload]:
    return [point.payload for point in points]


def _id(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))
