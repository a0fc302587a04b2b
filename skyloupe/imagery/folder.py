"""The images in the folder that callers are kept to."""

import os
from pathlib import Path

from pydantic import BaseModel, Field

from skyloupe.imagery.fence import Fence
from skyloupe.imagery.files import IMAGE_SUFFIXES


class ImageFile(BaseModel):
    name: str = Field(description="Its path within the folder.")
    bytes: int


def image_names(fence: Fence) -> list[str]:
    """In order. Hidden files, links that lead outside and linked folders are left out."""
    names = []
    for folder, inner, files in os.walk(fence.folder):
        inner[:] = [name for name in inner if not name.startswith((".", "__MACOSX"))]
        for name in files:
            if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES and not name.startswith("."):
                path = Path(folder, name)
                if not path.is_symlink() or (fence.holds(path) and path.is_file()):
                    names.append(path.relative_to(fence.folder).as_posix())
    # A name that is not UTF-8 can be neither opened nor sent as JSON.
    return sorted((n for n in names if n.encode(errors="ignore").decode() == n), key=str.casefold)
