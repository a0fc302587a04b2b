"""What has been detected in an image, kept so that a further question costs no model pass."""

from collections.abc import Callable

import xxhash

from skyloupe.stores.database import Shelf


class ObjectStore:
    def __init__(self, shelf: Shelf, basis: Callable[[], object]) -> None:
        """`basis` gives everything besides the image that the results depend on. It is asked
        each time, as a model's revision is not known before it has been downloaded."""
        self._shelf, self._basis, self.path = shelf, basis, shelf.path

    def get(self, *asked: object) -> bytes | None:
        return self._shelf.get(self._key(asked))

    def put(self, json: str, *asked: object) -> None:
        self._shelf.put({self._key(asked): json.encode()})

    def _key(self, asked: object) -> str:
        return xxhash.xxh3_128_hexdigest(repr((self._basis(), asked)).encode())
