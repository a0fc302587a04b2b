"""Pictures as they are sent and stored."""

import base64
import io
from typing import Any

from PIL import Image


def as_jpeg(picture: Image.Image, quality: int = 78, **options: Any) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=quality, **options)
    return file.getvalue()


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
