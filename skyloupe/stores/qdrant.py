"""Texts searched by meaning in Qdrant: embedded by default, or a server by URL."""

import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from skyloupe.core.errors import ServerError, one_line
from skyloupe.core.progress import report
from skyloupe.core.settings import Settings
from skyloupe.stores.texts import TextVectors

if TYPE_CHECKING:
    from qdrant_client import QdrantClient, models

_BATCH = 256  # points a request; a server refuses bodies over 32 MB


class TextSearch:
    """One point for each distinct text in a collection, or in a `group` within one.

    Embedded Qdrant is kept in memory, and filled from the stored vectors. On disk it would lock
    its folder against other processes, pickle its points, and not survive a kill.
    """

    def __init__(self, settings: Settings, sentences: TextVectors, name: str) -> None:
        self._settings, self._sentences, self._name = settings, sentences, name
        self._embedded: QdrantClient | None = None
        self._known: set[tuple[str, str | None, str]] = set()
        self._published: Collection[str] | None = None
        self._lock = threading.Lock()

    def publish(self, texts: Collection[str], group: str | None = None) -> None:
        """Make sure that these texts can be found."""
        from qdrant_client import models

        collection = self._collection
        if texts is self._published:  # there may be millions to go through
            return
        new = [text for text in texts if (collection, group, text) not in self._known]
        for start in range(0, len(new), _BATCH):
            report("Filing the texts", start, len(new))
            batch = {_id(text, group): text for text in new[start : start + _BATCH]}
            with self._client() as client:
                if client.collection_exists(collection):
                    for point in client.retrieve(collection, [*batch], with_payload=False):
                        del batch[str(point.id)]
            if not batch:
                continue
            vectors = self._sentences([*batch.values()])
            collection = self._collection  # the model's revision is known once it is downloaded
            with self._client() as client:
                if not client.collection_exists(collection):
                    shape = models.VectorParams(
                        size=vectors.shape[1], distance=models.Distance.COSINE
                    )
                    client.create_collection(collection, shape)
                payloads = [{"text": text, "group": group} for text in batch.values()]
                points = models.Batch(ids=[*batch], vectors=vectors.tolist(), payloads=payloads)
                client.upsert(collection, points)
        self._known.update((collection, group, text) for text in new)
        self._published = texts

    def withdraw(self, text: str) -> None:
        self._known.discard((self._collection, None, text))
        if self._embedded or self._settings.qdrant_url:
            with self._client() as client:
                if client.collection_exists(self._collection):
                    client.delete(self._collection, [_id(text, None)])

    def nearest(
        self, text: str, min_cosine: float, limit: int, group: str | None = None
    ) -> list[tuple[str, float]]:
        """Stored texts and their cosines with `text`, closest first."""
        vector = self._sentences([text])[0]
        with self._client() as client:
            found = client.query_points(
                self._collection,
                vector,
                query_filter=_only(group),
                limit=limit,
                score_threshold=min_cosine,
            )
        return [(point.payload["text"], point.score) for point in found.points if point.payload]

    @property
    def _collection(self) -> str:
        return f"skyloupe-{self._name}-{self._sentences.key()}"

    @contextmanager
    def _client(self) -> Iterator["QdrantClient"]:
        from qdrant_client import QdrantClient

        if self._settings.qdrant_url:
            with server_client(self._settings) as client:
                yield client
        else:
            with self._lock:  # it is not thread-safe
                self._embedded = self._embedded or QdrantClient(":memory:")
                yield self._embedded


@contextmanager
def server_client(settings: Settings) -> Iterator["QdrantClient"]:
    from qdrant_client import QdrantClient
    from qdrant_client.http.exceptions import ApiException

    key = settings.qdrant_api_key and settings.qdrant_api_key.get_secret_value()
    try:
        with closing(
            QdrantClient(
                settings.qdrant_url,
                port=None,
                api_key=key or None,
                check_compatibility=False,
                timeout=round(settings.timeout),
            )
        ) as client:
            yield client
    except ApiException as error:
        raise ServerError(
            f"Cannot use the Qdrant server at {settings.qdrant_url}: {one_line(error)}"
        ) from error


def _id(text: str, group: str | None) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, (group or "") + text))


def _only(group: str | None) -> "models.Filter | None":
    from qdrant_client.models import FieldCondition, Filter, MatchValue

    return (
        Filter(must=FieldCondition(key="group", match=MatchValue(value=group))) if group else None
    )
