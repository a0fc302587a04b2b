"""Heavy parts load on first use, and only once however many threads ask."""

import threading
from functools import cached_property
from typing import Any, Self, TypeVar, overload

T = TypeVar("T")


class loaded_once(cached_property[T]):
    """`cached_property` with the lock that Python 3.12 removed."""

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T | Self:
        if instance is None:
            return self
        with vars(instance).setdefault(f"_{self.attrname}_lock", threading.RLock()):
            return super().__get__(instance, owner)
