"""Where an image's bytes are: a local file with its sidecars, or a URL read by range."""

import os
import re
import uuid
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from skyloupe.core.errors import ImageError, MissingError, one_line
from skyloupe.imagery.fence import Fence, is_url

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .png .tif .tiff .webp .jp2 .j2k .bmp .gif .ntf .nitf .img .vrt".split()
)
_SIDECAR = re.compile(r"(\.\w+)?(\.(ovr|msk|aux|xml))+|\.(prj|rpb|wld|tab|\w{2,4}w)|_rpc\.txt")
_USUAL_SIDECARS = ".ovr", ".ovr.ovr", ".msk", ".msk.ovr", ".aux", ".aux.xml", ".prj", ".wld"
_LISTED = 1024  # GDAL gives up listing a folder of over 1,000 files, and tries the usual names
_HTTP_SECONDS = 20
# What S3, Google Cloud, CloudFront and Azure add to a URL. The file is the same when these change.
_SIGNING = re.compile(r"x-(amz|goog)-.*|signature|expires|key-pair-id|sig|s[et]|sk[et]", re.I)

Stamp = tuple[object, ...]


@dataclass(frozen=True)
class File:
    """A file as it was at one moment: two are equal only if nothing changed between them."""

    address: str
    name: str = field(compare=False)
    """For messages. A URL's password and query, which may be a signature, are left out."""
    size: int
    stamp: Stamp
    path: Path | None = None
    sidecars: tuple["File", ...] = ()
    gdal_options: dict[str, Any] = field(default_factory=dict, compare=False)
    fence: Fence | None = field(default=None, compare=False)
    """What it may lead to."""

    @property
    def gdal_name(self) -> str:
        # GDAL keeps what it has fetched under this name for good. curl does not send the fragment.
        return self.address if self.path else f"/vsicurl/{self.address}#{hash(self.stamp):x}"

    def is_intact(self) -> bool:
        """A server is asked this with each request, by the headers in `gdal_options`."""
        return not self.path or (self.path.is_file() and stamp(self.path) == self.stamp)

    def sidecar(self, suffix: str) -> Path | None:
        paths = (one.path for one in self.sidecars if one.path)
        return next((path for path in paths if path.suffix.lower() == suffix), None)

    def error(self, cause: str) -> ImageError:
        cause = cause.replace(self.gdal_name, self.name).replace(self.address, self.name)
        if not self.path and (query := urlsplit(self.address).query):
            cause = cause.replace(query, "")
        return ImageError(f"Cannot read {self.name}: {one_line(cause).rstrip('.')}.")


def address_of(image: str | Path, fence: Fence | None = None) -> str:
    """A URL, or else an absolute path, which GDAL cannot take for a connection string."""
    if url := re.match(r"(https?):/+(.*)", str(image), re.IGNORECASE):  # Path drops a slash
        return f"{url[1].lower()}://{url[2].partition('#')[0]}"
    path = os.path.expanduser(image)  # noqa: PTH111, as Path's raises on an unknown user
    return str(Path(fence.folder if fence else "", path).absolute())


def public_name(image: str | Path) -> str:
    """Without a URL's password and query."""
    address = address_of(image)
    return re.sub(r"//[^/]*@", "//", address).partition("?")[0] if is_url(address) else str(image)


def locate(image: str | Path, fence: Fence | None = None) -> File:
    address = address_of(image, fence)
    if fence:
        fence.check(address, public_name(image))
    if is_url(address):
        return _remote(address)
    path = Path(address)
    try:
        if any("\ud800" <= letter <= "\udfff" for letter in address):
            raise OSError(0, "its name is not UTF-8, which GDAL needs; rename it")
        if not path.is_file():
            cause = "it is a folder" if path.is_dir() else "there is no such file"
            raise MissingError(f"Cannot read {image}: {cause}.")
        if not (size := path.stat().st_size):
            raise OSError(0, "the file is empty")
        sidecars = tuple(
            File(str(one), one.name, one.stat().st_size, stamp(one), one) for one in _sidecars(path)
        )
        if fence:
            for sidecar in sidecars:
                fence.check(sidecar.address, f"{sidecar.name} beside {image}")
        name = "the attachment" if fence and path.is_relative_to(fence.attachments) else str(image)
        return File(address, name, size, stamp(path), path, sidecars, fence=fence)
    except OSError as error:
        raise ImageError(f"Cannot read {image}: {error.strerror}.") from None


def stamp(path: Path) -> Stamp:
    """No program can set the change time, so this moves even if size and date are kept."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _sidecars(path: Path) -> list[Path]:
    with os.scandir(path.parent) as entries:
        names = {entry.name for entry in islice(entries, _LISTED)}
    endings = *_USUAL_SIDECARS, f"{path.suffix}w", f"{path.suffix[:2]}{path.suffix[-1:]}w"
    for ending in (*endings, *map(str.upper, endings), *map(str.lower, endings)):
        names |= {path.name + ending, path.stem + ending}
    stem = path.stem.lower()
    return [
        sidecar
        for name in sorted(names - {path.name})
        if name.lower().startswith(stem) and _SIDECAR.fullmatch(name.lower()[len(stem) :])
        if os.path.isfile(sidecar := path.with_name(name))  # noqa: PTH113, as it may be too long
    ]


def _remote(url: str) -> File:
    """Ask for one byte. A signed URL allows GET, but often not HEAD."""
    import httpx

    name = public_name(url)
    unread = File(url, name, 0, ())
    try:
        with httpx.stream(
            "GET", url, headers={"Range": "bytes=0-0"}, follow_redirects=True, timeout=_HTTP_SECONDS
        ) as reply:
            headers = reply.headers
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise unread.error(f"its server did not answer ({error})") from None
    if reply.is_error:
        raise unread.error(f"its server said HTTP {reply.status_code} {reply.reason_phrase}")
    size = headers.get("Content-Range", "").rpartition("/")[2]
    if not size.isdecimal():
        raise unread.error("its server does not send ranges of it; download the file first")
    tag, date = headers.get("ETag", ""), headers.get("Last-Modified")
    if tag.startswith('"'):  # a weak tag never satisfies If-Match
        unchanged = f"If-Match: {tag}\r\n"
    else:
        unchanged = f"If-Unmodified-Since: {date}\r\n" if date else ""
    options = {
        "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",  # no sidecars
        "CPL_VSIL_CURL_USE_HEAD": False,
        "GDAL_HTTP_HEADERS": unchanged,
    }
    # Where the server gives no way to tell that the file is the same, nothing may be reused.
    version = (tag, date) if tag or date else uuid.uuid4().hex
    query = [pair for pair in parse_qsl(urlsplit(url).query) if not _SIGNING.fullmatch(pair[0])]
    encoded = str(httpx.URL(url))  # curl takes no spaces or accents
    return File(encoded, name, int(size), (name, *query, size, version), gdal_options=options)
