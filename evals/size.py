"""Time and memory as an image grows: one real image, repeated, and asked about from cold."""

import json
import subprocess
import sys
import time
from math import ceil, sqrt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import psutil
import rasterio
import rasterio.shutil
import typer
from affine import Affine
from rasterio.windows import Window

from evals.measuring import watching_memory
from skyloupe import Box
from skyloupe.core.settings import Settings
from skyloupe.imagery.raster import Raster

_DRIVERS = {"jpg": "JPEG", "png": "PNG"}


def write_repeated(image: Path, copies: int, path: Path, part: Box | None = None) -> int:
    """Write a tiled GeoTIFF of at least so many copies, and return its pixels."""
    raster = Raster(image)
    part = part or raster.bounds
    pixels = raster.view(part, int(part.longer_side)).transpose(2, 0, 1)
    rows, (height, width) = int(sqrt(copies) / 1.1) or 1, pixels.shape[1:]
    columns = ceil(copies / rows)
    profile = {"crs": "EPSG:32631", "transform": Affine(0.5, 0, 5e5, 0, -0.5, 5e6), "tiled": True}
    size = columns * width, rows * height
    with rasterio.open(path, "w", "GTiff", *size, 3, dtype="uint8", **profile) as file:
        for row, column in np.ndindex(rows, columns):
            file.write(pixels, window=Window(column * width, row * height, width, height))
    return int(size[0] * size[1])


def main(
    image: Path,
    question: str,
    copies: Annotated[list[int], typer.Option(help="Repeat to compare sizes.")],
    form: Annotated[str, typer.Option(help="tif, jpg or png.")] = "tif",
) -> None:
    """Run a whole `skyloupe ask` process at each size, in a home that has only the models."""
    for count in copies:
        with TemporaryDirectory() as scratch:
            path, settings = Path(scratch, "large.tif"), Settings(home=Path(scratch))
            pixels = write_repeated(image, count, path)
            if form in _DRIVERS:
                tiff, path = path, path.with_suffix(f".{form}")
                rasterio.shutil.copy(tiff, path, driver=_DRIVERS[form], quality=90, zlevel=1)
                tiff.unlink()
            settings.cache_dir.mkdir()
            settings.models_dir.symlink_to(Settings.load().models_dir)
            saved = Path(scratch, "answer.json")
            command: list[str | Path] = [
                sys.executable,
                "-m",
                "skyloupe",
                "ask",
                path,
                question,
                "-o",
                saved,
            ]
            for run in ("cold", "warm"):
                start = time.perf_counter()
                with watching_memory(psutil.Process(), only_children=True) as used:
                    subprocess.run([*command, "--home", scratch], check=True, capture_output=True)
                seconds, answer = time.perf_counter() - start, json.loads(saved.read_text())
                files = (settings.cache_dir / "images").rglob("*.sqlite")
                typer.echo(
                    f"{pixels / 1e6:5.0f} MP {form} {run}: {seconds:6.1f} s, {max(used):.2f} GB,"
                    f" {sum(file.stat().st_size for file in files) / 1e9:.2f} GB of cache;"
                    f" {answer['status']} {answer['value']}"
                )


if __name__ == "__main__":
    typer.run(main)
