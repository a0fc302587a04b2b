"""How an image is read, for its user to check."""

from typing import Self

from pydantic import BaseModel, Field

from skyloupe.imagery.raster import Raster


class ImageInfo(BaseModel):
    name: str
    format: str
    width: int
    height: int
    orientation: int = Field(description="The EXIF orientation that was applied; 1 is none.")
    band_count: int
    dtype: str
    bands: tuple[int, ...] = Field(description="Shown as red, green and blue, or as grey.")
    bands_reason: str
    stretch: list[tuple[float, float]] | None = Field(description="Black and white, by band.")
    gamma: float
    nodata_share: float
    nodata_marks: list[str] = Field(description="How the file marks it.")
    georeference: str | None
    centre: tuple[float, float] | None = Field(description="Longitude and latitude.")
    corners: list[tuple[float, float] | None] = Field(description="Clockwise from the top left.")
    pixel_size: tuple[float, float] | None = Field(description="Metres across and down.")
    sidecars: list[str]
    notes: list[str]

    @classmethod
    def of(cls, raster: Raster) -> Self:
        source, rendering, bounds = raster.source, raster.rendering, raster.bounds
        marks = {
            f"the value {rendering.nodata or 0:g}": rendering.nodata is not None,
            f"alpha in band {rendering.alpha}": rendering.alpha,
            "a mask": source.has_mask,
        }
        with source.opened() as dataset:
            driver, count, dtype = dataset.driver, dataset.count, dataset.dtypes[0]
        return cls(
            name=raster.name,
            format=f"{driver}, read by range" if source.by_range else driver,
            width=bounds.width,
            height=bounds.height,
            orientation=raster.orientation,
            band_count=count,
            dtype=dtype,
            bands=rendering.bands.numbers,
            bands_reason=rendering.bands.reason,
            stretch=rendering.stretch or ([(0, 255 / raster.gain)] if raster.gain > 1 else None),
            gamma=rendering.gamma,
            nodata_share=round(1 - raster.coverage.share(bounds), 3),
            nodata_marks=[mark for mark, present in marks.items() if present],
            georeference=raster.georeference.basis if raster.georeference else None,
            centre=raster.lonlat(bounds.centre),
            corners=[*map(raster.lonlat, bounds.corners)],
            pixel_size=raster.pixel_size,
            sidecars=[one.name for one in source.file.sidecars],
            notes=raster.caveats,
        )
