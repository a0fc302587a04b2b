"""Heavy parts load on first use, and only once however many threads ask."""

import threading
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class loaded_once(cached_property[T]):
    """`cached_property` with the lock that Python 3.12 removed."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with vars(instance).setdefault(f"_{self.attrname}_lock", threading.RLock()):
            return super().__get__(instance, owner)
