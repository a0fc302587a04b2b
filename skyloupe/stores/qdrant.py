"""Texts searched by meaning in Qdrant: embedded by default, or a server by URL."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from skyloupe.core.errors import ServerError, one_line
from skyloupe.core.settings import Settings
from skyloupe.models.sentences import SentenceEncoder

if TYPE_CHECKING:
    from qdrant_client import QdrantClient, models

_BATCH = 256  # points a request; a server refuses bodies over 32 MB


class TextSearch:
    """One point for each distinct text in a collection, or in a `group` within one."""

    def __init__(self, settings: Settings, sentences: SentenceEncoder, folder: Path) -> None:
        """`folder` holds the points unless the settings name a server."""
        self._settings, self._sentences, self._folder = settings, sentences, folder
        self._lock = threading.Lock()

    def count(self, collection: str, group: str | None = None) -> int:
        with self._client() as client:
            exists = client.collection_exists(collection)
            return client.count(collection, _only(group)).count if exists else 0

    def add(self, collection: str, texts: Sequence[str], group: str | None = None) -> None:
        from qdrant_client import models

        vectors = self._sentences(texts)
        with self._client() as client:
            if not client.collection_exists(collection):
                shape = models.VectorParams(size=vectors.shape[1], distance=models.Distance.COSINE)
                client.create_collection(collection, shape)
            client.upload_collection(
                collection,
                vectors,
                payload=[{"text": text, "group": group} for text in texts],
                ids=[str(uuid.uuid5(uuid.NAMESPACE_OID, (group or "") + text)) for text in texts],
                batch_size=_BATCH,
                wait=True,
            )

    def nearest(
        self, collection: str, text: str, min_cosine: float, limit: int, group: str | None = None
    ) -> list[tuple[str, float]]:
        """Stored texts and their cosines with `text`, closest first."""
        vector = self._sentences([text])[0]
        with self._client() as client:
            found = client.query_points(
                collection,
                vector,
                query_filter=_only(group),
                limit=limit,
                score_threshold=min_cosine,
            )
        return [(point.payload["text"], point.score) for point in found.points if point.payload]

    @contextmanager
    def _client(self) -> Iterator["QdrantClient"]:
        from qdrant_client import QdrantClient
        from qdrant_client.http.exceptions import ApiException

        settings = self._settings
        if not settings.qdrant_url:
            # Embedded Qdrant takes one client to a folder and is not thread-safe: use it in turns.
            folder = self._folder
            with self._lock, FileLock(f"{folder}.lock"):  # noqa: SIM117
                with closing(QdrantClient(path=str(folder))) as client:
                    yield client
            return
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


def _only(group: str | None) -> "models.Filter | None":
    from qdrant_client.models import FieldCondition, Filter, MatchValue

    return (
        Filter(must=FieldCondition(key="group", match=MatchValue(value=group))) if group else None
    )
