"""Every object of the kinds that a plan names: from the store, or else detected and stored."""

from collections.abc import Mapping, Sequence
from math import inf, sqrt

import shapely
from pydantic import TypeAdapter

from skyloupe.core.areas import Area
from skyloupe.core.findings import Census, Finding, Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.core.trace import current_span, span
from skyloupe.stores.trained import TrainedModel
from skyloupe.tools.corrections import Corrections, pinned
from skyloupe.tools.detection.detector import detect
from skyloupe.tools.detection.sectors import SECTOR_PIXELS, by_sectors
from skyloupe.tools.detection.sliding import distinct, remembering, slide
from skyloupe.tools.detection.trained import detect_trained
from skyloupe.tools.library_lookup import Match
from skyloupe.tools.names import covering, spelt_alike
from skyloupe.tools.places import region_box
from skyloupe.tools.retrieval import query_for
from skyloupe.tools.scene.selection import MEASURED_WORDS
from skyloupe.tools.toolkit import Toolkit
from skyloupe.tools.trained import trained_for

_VISIBLE_PX, _CLEAR_PX = 8, 10
_LIKE_SIZED = 1.7  # times as long, or as short, as the box pointed at
_CENSUSES = TypeAdapter(dict[str, Census])


class CensusTaker:
    def __init__(
        self, kit: Toolkit, image: str, plan: Plan, areas: Sequence[Area] = (), run: str = ""
    ) -> None:
        """`run` is stored with what is detected, so that a later trace can point to this one."""
        self._kit, self._image, self._plan, self._run = kit, image, plan, run
        self._raster, self._store = kit.raster(image), kit.objects(image)
        examples, settings = kit.library.revision, kit.settings
        self._library = examples and (examples, settings.sentence_model, settings.proxy)
        # An object that an earlier answer picked needs no finding, unless it lacks an outline.
        is_measured = plan.measure not in (None, "distance") or plan.comparison
        self._sought = [
            t for t in plan.sought if not t.pin or (is_measured and not t.pin.is_outlined)
        ]
        self.area = self._area(areas)

    def kind(self, thing: Target) -> Target:
        """What to detect for a thing: its usual name, without what is measured afterwards."""
        name = self._kit.vocabulary.entry(thing.name) or thing.name
        if (trained := trained_for(self._kit, thing)) and spelt_alike(trained[1], thing):
            name = thing.name  # a model may tell apart two that the vocabulary takes for one
        looks = tuple(word for word in thing.attributes if word not in MEASURED_WORDS)
        return Target(name=name, attributes=looks, detail=thing.detail, like=thing.like)

    def to_search(self) -> Plan:
        """A plan to find the kinds that only the built-in detector can still add."""
        kinds = dict.fromkeys(map(self.kind, self._sought))
        return Plan(intent="count", targets=[kind for kind in kinds if self._needs_seeds(kind)])

    def take(
        self, searches: Mapping[Target, tuple[Search, Match | None]], looked_up: Sequence[Target]
    ) -> dict[Target, Census]:
        """A census for each of `plan.sought`, given the searches that `to_search` asked for."""
        for kind, (search, match) in searches.items():
            with self._kit.alone(self._store.path, kind, self.area):
                if not self.stored(kind):
                    is_known = kind.like or (
                        self._kit.vocabulary.entry(kind.name) and kind not in looked_up
                    )
                    self.keep(kind, self.detected(kind, search, match), by_library=not is_known)
        self.slide([*map(self.kind, self._sought)])
        return {thing: self.of(thing) for thing in self._plan.sought}

    def of(self, thing: Target) -> Census:
        """From the store, with the user's marks applied."""
        census, kind = Census(area=self.area, searched=False), self.kind(thing)
        if not thing.pin or thing in self._sought:
            census = self.corrected(kind, self.stored(kind) or census)
        if run := self._store.get(kind.phrase, kind.like, self.area, "run"):
            current_span().earlier.append(run.decode())
        if thing.pin:
            found = pinned(self._raster, census, [thing.pin.box]).findings[0]
            found.confidence = thing.pin.confidence
            census.findings = [found if census.searched else Finding(**dict(thing.pin))]
            census.findings[0].fits = True
        return census

    def corrected(self, kind: Target, census: Census) -> Census:
        return Corrections(self._kit, self._image, kind).applied(census)

    def stored(self, kind: Target) -> Census | None:
        if trained := trained_for(self._kit, kind):
            return self._trained(*trained)
        key = kind.phrase, kind.like, self.area
        text = self._store.get(*key) or self._store.get(*key, self._library)
        return Census.model_validate_json(text) if text else None

    def keep(self, kind: Target, census: Census, by_library: bool = False) -> None:
        """What the library could not have changed outlasts a new example, such as a mark."""
        key = kind.phrase, kind.like, self.area
        self._store.put(self._run, *key, "run")
        self._store.put(census.model_dump_json(), *key, *[self._library] * by_library)

    def detected(
        self, kind: Target, search: Search, match: Match | None = None, max_tiles: float = inf
    ) -> Census:
        """The built-in detector's census. Whether there is any at all is the search's call."""
        census = Census(**dict(search))
        if self._kit.settings.detector:
            census.notes.append(
                f"The detector does not know '{kind.phrase}'; the built-in one was used."
            )
        # A lake or a road has no shape of its own: the segmenter would give a piece of it.
        entry = self._kit.vocabulary.entry(kind.name)
        known = self._kit.vocabulary.things[entry] if entry else None
        pointed = [kind.like.box] if kind.like and kind.like.box else []
        if not (search.found or pointed) or (known and (known.ground or known.sprawls)):
            census.rough = bool(search.found)
            return census
        kit, index = self._kit, self._kit.index(self._image)
        query = query_for(kit, index, kind, match if search.source == "examples" else None)
        lengths = usual_lengths_px(kit, self._image, kind)
        if pointed:
            lengths = pointed[0].longer_side / _LIKE_SIZED, pointed[0].longer_side * _LIKE_SIZED

        def outline(area: Box, seeds: list[Box], tiles: float = inf) -> Census:
            return detect(index, kit.segmenter, query, area, seeds, lengths, tiles)

        seeds = [*pointed, *(finding.box for finding in search.found)]
        if self.area.area <= SECTOR_PIXELS:
            found = outline(self.area, seeds, max_tiles)
        elif max_tiles < inf:  # a sample of it is all that such a budget allows
            sample = seeds[0].square(sqrt(SECTOR_PIXELS), self.area)
            found = outline(sample, [s for s in seeds if sample.holds(s.centre)], max_tiles)
            found.complete = False
        else:
            found = by_sectors(index, query, self.area, seeds, outline, self._store)
        census.pixels_per_sample, census.complete = found.pixels_per_sample, found.complete
        if found.found:
            census.findings = found.findings
        else:
            census.findings, census.rough = search.found[:1], True
        return pinned(self._raster, census, pointed)

    def slide(self, kinds: Sequence[Target]) -> None:
        """Run the user's detector, once, for those kinds that it knows and has not yet done."""
        wanted = {
            kind: own for kind in kinds if (own := self._labels(kind)) and not self.stored(kind)
        }
        if wanted and (detector := self._kit.detector):
            labels = sorted({label for own in wanted.values() for label in own})
            found = slide(self._raster, remembering(detector, self._store), labels, self.area)
            for kind, own in wanted.items():
                findings = distinct([one for label in own for one in found[label].findings])
                self.keep(kind, Census(findings=findings, area=self.area))

    def is_slid(self, kind: Target) -> bool:
        """Whether a detector of the user's, trained or named, knows it."""
        return bool(trained_for(self._kit, kind) or self._labels(kind))

    def _trained(self, model: TrainedModel, labels: list[str]) -> Census:
        """Detected now if it never was; one pass gives all the model's classes."""
        store = self._kit.trained_objects(self._image, model)
        with self._kit.alone(store.path, model.weights, self.area):
            if stored := store.get(self.area):
                found = _CENSUSES.validate_json(stored)
            else:
                ready = self._kit.ready(model)
                with span("detect", "detection", model=model.name, area=self.area) as recorded:
                    found = detect_trained(self._raster, model, ready, self.area, store)
                    recorded.summary = f"Ran the trained detector '{model.name}'."
                store.put(_CENSUSES.dump_json(found).decode(), self.area)
        findings = [one for label in labels for one in found[label].findings]
        findings.sort(key=lambda one: -one.confidence)
        return found[labels[0]].model_copy(update={"findings": findings})

    def _needs_seeds(self, kind: Target) -> bool:
        lengths = usual_lengths_px(self._kit, self._image, kind)
        invisible = lengths and lengths[1] < _VISIBLE_PX
        return not (invisible or self.is_slid(kind) or self.stored(kind))

    def _labels(self, kind: Target) -> list[str]:
        """What the user's detector calls a kind: its own name, or else those of its sorts."""
        if kind.like or not (detector := self._kit.detector):
            return []
        if detector.labels is None:
            return [kind.phrase]
        return covering(detector.labels, kind, self._kit.vocabulary)

    def _area(self, areas: Sequence[Area]) -> Box:
        raster, bounds = self._raster, self._raster.bounds
        # A small image is detected whole, whatever part is asked about: the halves then add up
        # to the whole, and the next question is free.
        if bounds.area <= SECTOR_PIXELS:
            return bounds
        if self._sought and all(thing.pin for thing in self._sought):
            box = Box.hull(thing.pin.box for thing in self._sought if thing.pin)
            return box.grown(box.longer_side).clipped(bounds).rounded()
        if self._plan.anchors:
            return bounds
        regions = [thing.region for thing in self._plan.targets] or [self._plan.region]
        area = Box.hull(region_box(raster, region) for region in regions)
        if areas:
            area = Box(*shapely.total_bounds([one.pixels for one in areas])).clipped(area)
        return area.grown(1).clipped(bounds).rounded() if area.area else bounds


def usual_lengths_px(kit: Toolkit, image: str, thing: Target) -> tuple[float, float] | None:
    """How long such a thing is in this image, if both its size and the image's scale are known."""
    metres, scale = kit.vocabulary.metres(thing.name), kit.raster(image).metres_per_pixel
    return (metres[0] / scale, metres[1] / scale) if metres and scale else None


def is_too_coarse(kit: Toolkit, image: str, thing: Target) -> bool:
    """Whether a typical one is so few pixels long that finding none means nothing."""
    lengths = usual_lengths_px(kit, image, thing)
    return bool(lengths and sqrt(lengths[0] * lengths[1]) < _CLEAR_PX)
