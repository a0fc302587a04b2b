"""Opening a file with GDAL, such that it can neither lead elsewhere nor exhaust the machine."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio import DatasetReader
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from skyloupe.imagery.files import File, locate

MAX_PIXELS, MAX_SIDE, MAX_BANDS = 20 * 10**9, 500_000, 512
_MAX_BLOCK_BYTES = 2**30
# Photographs take a byte for every 20 pixels at the very least; this leaves room for nodata.
_ANY_DENSITY_PIXELS, _MAX_PIXELS_A_BYTE = 2 * 10**9, 200
_MAX_VRT_DEPTH = 8
_TAIL_BYTES, _MOST_PADDING = 256, 2**22
_END_MARKER = b"\xff\xd9"  # of a JPEG or a JPEG 2000

# None of these holds the name of another file. Those that do must show it in their own name.
_DRIVERS = "GTiff", "JPEG", "PNG", "WEBP", "JP2OpenJPEG", "NITF", "BMP", "GIF"
_NAMED_DRIVERS = {".vrt": ("VRT",), ".img": (*_DRIVERS, "HFA")}
# GDAL opens these sidecars with whichever driver takes them.
_RASTER_SIDECARS = ".ovr", ".msk", ".aux"
_SIGNATURES = {b"II*\0": "GTiff", b"II+\0": "GTiff", b"MM\0": "GTiff", b"EHFA_HEADER_TAG\0": "HFA"}
_NOT_AN_IMAGE = (
    "it is not an image in a format that Skyloupe reads"
    " (GeoTIFF, JPEG 2000, NITF, JPEG, PNG, WebP, BMP, GIF, .img or .vrt)"
)
_GDAL_OPTIONS: dict[str, Any] = {
    "GDAL_CACHEMAX": 128 * 2**20,  # bytes; GDAL's default is 5% of the machine's memory
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or a truncated JPEG reads as grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # that fast reader does not notice truncation
    "JPEGMEM": "1500M",  # a progressive JPEG is held whole, at 3 to 6 bytes a pixel
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "GDAL_HTTP_CONNECTTIMEOUT": 20,
    "GDAL_HTTP_LOW_SPEED_TIME": 20,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1000,  # bytes a second
    "GDAL_HTTP_MAX_RETRY": 2,
    "GDAL_HTTP_RETRY_DELAY": 1,
}

# A filter for one call is not safe among threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=r"skyloupe\.")


@contextmanager
def gdal(file: File) -> Iterator[None]:
    """GDAL's settings for a file, with its errors turned into ours."""
    try:
        with rasterio.Env(**_GDAL_OPTIONS, **file.gdal_options):
            yield
    except RasterioError as error:
        root: BaseException = error
        while root.__cause__:
            root = root.__cause__
        if "not recognized as" in str(root):
            raise file.error(_NOT_AN_IMAGE) from error
        if "libjpeg" in str(root) and ("memory" in str(root) or "acking store" in str(root)):
            raise file.error("it is too large for a progressive JPEG; make it a GeoTIFF") from error
        if "Permission denied" in str(root) or "No such file" in str(root):
            raise file.error(str(root)) from error
        lost = "" if file.path else "changed, no longer served, "
        raise file.error(f"it is {lost}truncated or damaged: {root}") from error


def open_image(file: File, depth: int = 0) -> tuple[DatasetReader, list[File]]:
    """The dataset, and the other images that it draws on if it is a VRT."""
    suffix = file.path.suffix.lower() if file.path else ""
    with gdal(file):
        for sidecar in file.sidecars:
            _check_sidecar(file, sidecar)
        dataset = _open(file, file.gdal_name, _NAMED_DRIVERS.get(suffix, _DRIVERS))
        members = _members(file, dataset, depth) if dataset.driver == "VRT" else []
        _check_size(file, dataset, sum(one.size for one in (file, *members)))
        _check_end(file, dataset)
    return dataset, members


def _open(file: File, name: str, drivers: tuple[str, ...]) -> DatasetReader:
    dataset = DatasetReader(name, driver=[*drivers], sharing=False)
    # A true TIFF can carry this, and GDAL then opens whatever it names.
    if "OVERVIEW_FILE" in map(str.upper, dataset.tags(ns="OVERVIEWS")):
        raise file.error("its metadata names another file to read (OVERVIEW_FILE)")
    return dataset


def _check_sidecar(file: File, sidecar: File) -> None:
    if sidecar.path and sidecar.size and sidecar.path.suffix.lower() in _RASTER_SIDECARS:
        with sidecar.path.open("rb") as stream:
            start = stream.read(16)
        drivers = tuple(name for mark, name in _SIGNATURES.items() if start.startswith(mark))
        if not drivers:
            raise file.error(f"{sidecar.name} beside it is no overview or mask; move that away")
        _open(file, sidecar.address, drivers).close()


def _members(file: File, dataset: DatasetReader, depth: int) -> list[File]:
    if depth == _MAX_VRT_DEPTH:
        raise file.error(f"VRTs are nested more than {_MAX_VRT_DEPTH} deep")
    own = {one.path for one in (file, *file.sidecars)}
    members = []
    for name in dataset.files:
        if Path(name) not in own:
            member = locate(name.removeprefix("/vsicurl/"))
            opened, theirs = open_image(member, depth + 1)
            opened.close()
            members += [member, *theirs]
    return members


def _check_size(file: File, dataset: DatasetReader, stored_bytes: int) -> None:
    pixels, size = prod(dataset.shape), f"{dataset.width:,} x {dataset.height:,} pixels"
    if not dataset.count:
        raise file.error("it has no image bands")
    if dataset.count > MAX_BANDS:
        raise file.error(f"it has {dataset.count:,} bands; the limit is {MAX_BANDS}")
    if pixels > MAX_PIXELS or max(dataset.shape) > MAX_SIDE:
        limits = f"{MAX_PIXELS // 10**9} gigapixels and {MAX_SIDE:,} a side"
        raise file.error(f"it claims {size}; the limits are {limits}")
    if pixels > max(_ANY_DENSITY_PIXELS, _MAX_PIXELS_A_BYTE * stored_bytes):
        raise file.error(f"it claims {size}, too many for a picture of {stored_bytes:,} bytes")
    depth = int("".join(filter(str.isdigit, dataset.dtypes[0]))) // 8
    if prod(dataset.block_shapes[0]) * dataset.count * depth > _MAX_BLOCK_BYTES:
        raise file.error(f"it claims {size} in blocks of over 1 GB; save it as a tiled GeoTIFF")


def _check_end(file: File, dataset: DatasetReader) -> None:
    """Some downloaders fill a file with zeros first, and these codecs decode zeros happily."""
    end = file.size if dataset.driver in ("JPEG", "JP2OpenJPEG", "WEBP") else 0
    if dataset.driver == "GTiff" and "JPEG" in dataset.tags(ns="IMAGE_STRUCTURE").get(
        "COMPRESSION", ""
    ):
        row, column = np.subtract(dataset.shape, 1) // dataset.block_shapes[0]
        names = (f"BLOCK_{part}_{column}_{row}" for part in ("OFFSET", "SIZE"))
        end = sum(int(dataset.get_tag_item(name, "TIFF", dataset.count) or 0) for name in names)
    if file.path and end:
        with file.path.open("rb") as stream:
            start = stream.seek(max(end - _MOST_PADDING, 0))
            tail = stream.read(end - start)
        # Some cameras pad a whole picture with zeros.
        if tail.endswith(bytes(_TAIL_BYTES)) and not tail.rstrip(b"\0").endswith(_END_MARKER):
            raise file.error("it is truncated: it ends in zeros, as an unfinished download does")
