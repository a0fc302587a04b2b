"""Keeping callers to one folder, whatever names, links and VRTs say."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from skyloupe.core.errors import ForbiddenError

_MAX_VRT_BYTES = 2**26
# What gdalbuildvrt and gdal_translate write. GDAL takes an attribute for an element, in any case.
_PLAIN_VRT = frozenset(
    "vrtdataset rasterxsize rasterysize srs dataaxistosrsaxismapping coordinateepoch geotransform"
    " gcplist projection gcp id info pixel line x y z metadata domain mdi key overviewlist"
    " resampling maskband vrtrasterband datatype band blockxsize blockysize description unittype"
    " offset scale nodatavalue hidenodatavalue colorinterp colortable entry c1 c2 c3 c4"
    " categorynames category histograms histitem histmin histmax bucketcount includeoutofrange"
    " approximate histcounts simplesource complexsource averagedsource name sourcefilename"
    " relativetovrt shared sourceband sourceproperties srcrect dstrect xoff yoff xsize ysize nodata"
    " usemaskband scaleoffset scaleratio exponent srcmin srcmax dstmin dstmax clip lut"
    " colortablecomponent".split()
)
_NO_PLAIN_PATH = re.compile(r"^/vsi|^\s|\s$|[<\r\n]|..:" + r"|\\" * (os.sep == "/"))


def is_url(address: str) -> bool:
    return address.startswith(("http://", "https://"))


@dataclass(frozen=True)
class Fence:
    folder: Path
    attachments: Path
    """Where the pictures that callers send are kept."""
    allows_urls: bool

    def holds(self, path: str | Path) -> bool:
        try:
            real = Path(os.path.realpath(path))
        except ValueError:  # a null, or half a character
            return False
        return any(real.is_relative_to(one.resolve()) for one in (self.folder, self.attachments))

    def check(self, address: str, name: str) -> None:
        """The message is the same whether or not there is such a file."""
        if is_url(address):
            if not self.allows_urls:
                raise ForbiddenError(f"Cannot read {name}: URLs are off; `allow_urls` is not set.")
        elif not self.holds(address):
            raise ForbiddenError(f"Cannot read {name}: it leads outside the folder of images.")

    def vrt_sources(self, path: Path, name: str) -> list[str]:
        """Read without GDAL, which follows some of a VRT's names as it opens it."""

        def refusal(cause: object) -> ForbiddenError:
            return ForbiddenError(f"Cannot read {name}: only plain mosaics are served; {cause}.")

        try:
            if path.stat().st_size > _MAX_VRT_BYTES:
                raise refusal("it is too large")
            text = path.read_text("utf-8-sig")
            # Two parsers may read comments, entities and instructions differently.
            if re.search(r"<!|.<\?", text, re.DOTALL):
                raise refusal("it has a comment or a declaration")
            elements = [*ElementTree.fromstring(text).iter()]
        except (ElementTree.ParseError, UnicodeError):
            raise refusal("it is not XML") from None
        sources = []
        for element in elements:
            tag, flags = element.tag.lower(), {k.lower(): v for k, v in element.attrib.items()}
            if odd := {tag, *flags} - _PLAIN_VRT | {*flags} & {"sourcefilename"}:
                raise refusal(f"it has '{min(odd)[:40]}'")
            if tag != "sourcefilename":
                continue
            source, is_relative = element.text or "", flags.get("relativetovrt", "0")
            if not is_url(url := source.removeprefix("/vsicurl/")):
                bases = [path.parent, path.resolve().parent] if is_relative == "1" else [Path()]
                ways = [(base / source).absolute() for base in bases]
                places = {os.path.realpath(f(way)) for way in ways for f in (str, os.path.normpath)}
                is_plain = is_relative in ("0", "1") and len(flags) == len(element.attrib)
                if _NO_PLAIN_PATH.search(source) or len(element) or len(places) > 1 or not is_plain:
                    raise refusal("one of its sources is no plain path")
                url = str(ways[0])
            self.check(url, f"a source of {name}")
            sources.append(url)
        return [*dict.fromkeys(sources)]
