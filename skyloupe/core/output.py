"""Writing a user's file: never over an input, and whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from skyloupe.core.errors import InputError, StoreError


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse now what would otherwise fail, or do harm, after the search."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path.exists() and any(one.exists() and path.samefile(one) for one in inputs):
        raise InputError(f"Cannot write {path}: that is an input.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends well."""
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".skyloupe-", dir=target.parent) as scratch:
            draft = Path(scratch, path.name)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())  # some file systems report a full disk only now
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror or error}.") from error
