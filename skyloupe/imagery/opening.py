"""Opening a file with GDAL, such that it can neither lead elsewhere nor exhaust the machine."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from rasterio import DatasetReader
from rasterio._err import CPLE_BaseError  # which some of its methods let through
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from skyloupe.imagery.files import File, locate

MAX_PIXELS, MAX_SIDE, MAX_BANDS = 20 * 10**9, 500_000, 512
_MAX_BLOCK_BYTES = 2**30
# Photographs take a byte for every 20 pixels at the very least; this leaves room for nodata.
_ANY_DENSITY_PIXELS, _MAX_PIXELS_A_BYTE = 2 * 10**9, 200
_MAX_VRT_DEPTH = 8
_TAIL_BYTES, _MOST_PADDING = 256, 2**22
_SCAN_MARKER, _END_MARKER = b"\xff\xda", b"\xff\xd9"  # the second ends a JPEG 2000 too
STRICT_JPEG = "GDAL_ERROR_ON_LIBJPEG_WARNING"
_PAGES_COMPARED = 32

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
    STRICT_JPEG: True,  # or a truncated JPEG reads as grey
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
        with rasterio.Env(**_GDAL_OPTIONS | file.gdal_options):
            yield
    except (RasterioError, CPLE_BaseError) as error:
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


class Opened(NamedTuple):
    dataset: DatasetReader
    members: list[File]
    """The other images that a VRT draws on."""
    pages: int
    """How many pictures the file holds. `dataset` is the largest."""
    has_end_marker: bool


def open_image(file: File, depth: int = 0) -> Opened:
    suffix = file.path.suffix.lower() if file.path else ""
    with gdal(file):
        for sidecar in file.sidecars:
            _check_sidecar(file, sidecar)
        members = None
        if file.fence and file.path and suffix == ".vrt":
            members = _members(file, file.fence.vrt_sources(file.path, file.name), depth)
        dataset = _open(file, file.gdal_name, _NAMED_DRIVERS.get(suffix, _DRIVERS))
        pages = dataset.tags(ns="SUBDATASETS") if dataset.driver in ("GTiff", "NITF") else {}
        names = [name for key, name in pages.items() if key.endswith("_NAME")]
        others = (_open(file, name, (dataset.driver,)) for name in names[1:_PAGES_COMPARED])
        dataset = max([dataset, *others], key=lambda page: prod(page.shape))
        if members is None:
            own = {one.path for one in (file, *file.sidecars)}
            named = [name for name in dataset.files if Path(name) not in own]
            members = _members(file, named, depth) if dataset.driver == "VRT" else []
            if file.fence and not all(map(file.fence.holds, named)):
                raise file.error("it draws on a file outside the folder of images")
        _check_size(file, dataset, sum(one.size for one in (file, *members)))
        has_ended = _check_end(file, dataset)
    return Opened(dataset, members, len(names) or 1, has_ended)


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
        if sidecar.path.suffix.lower() == ".aux" and not start.upper().startswith(b"EHFA_HEADER"):
            return  # another program's, which GDAL passes over
        if not drivers:
            raise file.error(f"{sidecar.name} beside it is no overview or mask; move that away")
        _open(file, sidecar.address, drivers).close()


def _members(file: File, names: list[str], depth: int) -> list[File]:
    if depth == _MAX_VRT_DEPTH:
        raise file.error(f"VRTs are nested more than {_MAX_VRT_DEPTH} deep")
    members = []
    for name in names:
        if (name := name.removeprefix("/vsicurl/")).startswith("/vsi"):
            raise file.error(f"its source {name} is neither a plain file nor an http(s) URL")
        member = locate(name, file.fence)
        opened, theirs, *_ = open_image(member, depth + 1)
        with opened:
            # GDAL opens a VRT's source with whichever driver takes it, and some look for XML.
            if member.path and opened.driver != "VRT":
                with member.path.open("rb") as stream:
                    if re.match(rb"[^\0]*<[A-Za-z]{3}", stream.read(1024)):
                        raise file.error(f"its source {member.path.name} could pass for XML")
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


def _check_end(file: File, dataset: DatasetReader) -> bool:
    """Whether it has an end marker. Some downloaders fill a file with zeros first, and these
    codecs decode zeros happily."""
    codec = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    start, end = max(file.size - _MOST_PADDING, 0), file.size
    if not file.path or not (dataset.driver in ("JPEG", "JP2OpenJPEG", "WEBP") or "JPEG" in codec):
        return False
    if dataset.driver == "GTiff":
        row, column = np.subtract(dataset.shape, 1) // dataset.block_shapes[0]
        names = (f"BLOCK_{part}_{column}_{row}" for part in ("OFFSET", "SIZE"))
        start, size = (int(dataset.get_tag_item(n, "TIFF", dataset.count) or 0) for n in names)
        end = start + min(size, _MAX_BLOCK_BYTES)
    with file.path.open("rb") as stream:
        stream.seek(start)
        tail = stream.read(end - start)
    # Cameras add trailers and padding to a whole picture.
    has_ended = dataset.driver != "WEBP" and tail.rfind(_END_MARKER) > tail.rfind(_SCAN_MARKER)
    if not has_ended and tail.endswith(bytes(_TAIL_BYTES)):
        raise file.error("it is truncated: it ends in zeros, as an unfinished download does")
    return has_ended
