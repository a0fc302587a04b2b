"""Finding the image that a label names, in the folder layouts that labelling tools write."""

import os
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from skyloupe.imagery.files import IMAGE_SUFFIXES

_SPLITS = {"train", "val", "valid", "test"}
_HIDDEN = ".", "__MACOSX"
LABEL_FOLDERS = frozenset("labels labeltxt annotations annotation label ann".split())
MASK_FOLDERS = frozenset("masks mask gt segmentationclass segmentationobject".split())


def files_in(root: Path) -> list[Path]:
    """Every file under a folder and its links, less those that systems hide."""
    files, visited = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        visited.add(Path(folder).resolve())
        shown = (name for name in inner if not name.startswith(_HIDDEN))
        inner[:] = [name for name in shown if Path(folder, name).resolve() not in visited]
        files += [Path(folder, name) for name in names if not name.startswith(_HIDDEN)]
    return sorted(filter(Path.is_file, files))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_mask(path: Path) -> bool:
    folders = {parent.name.lower() for parent in path.absolute().parents[:2]}
    named = mask_stem(path) != path.stem
    return is_image(path) and (named or bool(folders & (MASK_FOLDERS | LABEL_FOLDERS)))


def mask_stem(path: Path) -> str:
    """The stem of the picture that a mask is for."""
    return path.stem[:-5] if path.stem.lower().endswith(("_mask", "-mask")) else path.stem


class Finder:
    def __init__(self, source: Path, images: Path | None) -> None:
        """`images` is their folder, or the one image, if they are not beside the labels."""
        folder = (source if source.is_dir() else source.parent).absolute()
        holders = [
            f for f in (folder, folder.parent) if f.name.lower() in LABEL_FOLDERS | MASK_FOLDERS
        ]
        self.root = images or (holders[-1].parent if holders else folder)
        self._given = bool(images)
        self._by_stem: dict[str, list[Path]] | None = None

    def named(self, name: object, near: Path) -> Path:
        """The image that the file `near` calls `name`, which may be a path on another machine."""
        written = Path(PureWindowsPath(str(name).strip()).as_posix())
        if not self._given and (beside := near.parent / written).is_file():
            return beside
        stem = written.stem if is_image(written) else written.name
        found = self._stems().get(stem.lower(), [])
        found = [one for one in found if one.name.lower() == written.name.lower()] or found
        # val/1.jpg is no stand-in for a missing train/1.jpg.
        if folder := written.parent.name:
            is_here = not self._given and (near.parent / written.parent).is_dir()
            found = [
                one
                for one in found
                if one.parent.name == folder
                or not (is_here or {folder, one.parent.name} <= _SPLITS)
            ]
        if not found:
            raise ValueError(f"there is no image {name} in {self.root}")
        # Of train/1.jpg and val/1.jpg, the one whose folders are those of the labels.
        hints = {*written.parent.parts, *near.absolute().parent.parts, near.stem.rpartition("_")[2]}
        likeness = [len(hints & {*one.parent.parts}) for one in found]
        best = [one for one, score in zip(found, likeness, strict=True) if score == max(likeness)]
        if best[1:]:
            raise ValueError(f"{name} could be {best[0]} or {best[1]}")
        return best[0]

    def has(self, stem: str) -> bool:
        return stem.lower() in self._stems()

    def _stems(self) -> dict[str, list[Path]]:
        if self._by_stem is None:
            self._by_stem = defaultdict(list)
            files = [*filter(is_image, files_in(self.root))] if self.root.is_dir() else [self.root]
            for path in (one for one in files if not is_mask(one)):
                self._by_stem[path.stem.lower()].append(path.absolute())
        return self._by_stem
