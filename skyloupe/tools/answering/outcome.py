"""What the searches for a plan add up to: evidence, and the notes that qualify it."""

from collections.abc import Mapping
from dataclasses import dataclass

import shapely

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.findings import ABSENT, CONFIDENT, Census, Finding, Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.core.regions import Region
from skyloupe.imagery.colour import COLOUR_TERMS
from skyloupe.imagery.raster import Raster
from skyloupe.tools.places import is_placed, region_shape
from skyloupe.tools.planning.words import plural
from skyloupe.tools.scene.layout import Layout
from skyloupe.tools.scene.selection import MEASURED_WORDS

_BLANK = 0.01  # of a region; the edge of the data is known only roughly


@dataclass(frozen=True)
class Outcome:
    raster: Raster
    plan: Plan
    searches: Mapping[Target, Search]
    too_coarse: frozenset[Target] = frozenset()
    """The things that are so small in this image that finding none means nothing."""

    def shown(self, thing: Target) -> list[Finding]:
        """The best place, and the others that are too strong to leave out."""
        found = self.searches[thing].found
        if isinstance(self.searches[thing], Census):
            if thing not in self.plan.targets:  # only the clearest is measured from
                return found[:1]
            return self.searches[thing].matches or found[:1]
        return found[:1] + [other for other in found[1:] if other.confidence >= CONFIDENT]

    def best(self, thing: Target) -> Finding | None:
        return next(iter(self.searches[thing].found), None)

    def is_absent(self, thing: Target) -> bool:
        search = self.searches[thing]
        # A census knows every object, so those that do not fit leave no doubt.
        if isinstance(search, Census):
            return search.confidence < ABSENT
        return all(finding.confidence < ABSENT for finding in search.findings)

    def label(self, thing: Target, finding: Finding) -> str:
        return thing.phrase if finding.fits else thing.name

    def is_as_asked(self, thing: Target) -> bool:
        best = self.best(thing)
        return bool(best and best.fits and not self.searches[thing].outside_region)

    def evidence(self, things: list[Target]) -> list[Evidence]:
        """Each thing's best place, then the others."""
        ranked = [
            (rank > 0, thing, finding)
            for thing in things
            for rank, finding in enumerate(self.shown(thing))
        ]
        ranked.sort(key=lambda entry: entry[0])
        return self._evidence([(thing, finding) for _, thing, finding in ranked])

    def anchor_evidence(self) -> list[Evidence]:
        """The things that the best target was placed by, so that the placing can be checked."""
        best = self.best(self.plan.targets[0])
        bearing = (
            [
                (anchor.target, finding)
                for finding in self.searches[anchor.target].found
                if best and is_placed(self.raster, best.box, anchor, finding.box)
            ]
            for anchor in self.plan.conditions
        )
        return self._evidence([found[0] for found in bearing if found])

    def cell(self, box: Box) -> str:
        return Region.cell(self.raster.bounds.fraction_at(box.centre)).words

    def place(self, box: Box) -> str:
        """Such as "in the upper left of the image, at 44.05830 N, 123.06850 W"."""
        if lonlat := self.raster.lonlat(box.centre):
            lon, lat = lonlat
            at = f"{abs(lat):.5f} {'NS'[lat < 0]}, {abs(lon):.5f} {'EW'[lon < 0]}"
        else:
            at = "pixel ({:.0f}, {:.0f})".format(*box.centre)
        cell = self.cell(box)
        preposition = "at" if cell.startswith(("top", "bottom")) else "in"
        return f"{preposition} the {cell} of the image, at {at}"

    def wanted(self, thing: Target, count: float = 1) -> str:
        """The thing with all its conditions: "red boat near the pier in the upper left"."""
        named = thing.model_copy(update={"name": plural(thing.name, count)})
        words = [named.title, *(size.words for size in thing.sizes)]
        if thing in self.plan.targets:
            words += [anchor.words for anchor in self.plan.conditions]
        if thing.region:
            words.append(f"in the {thing.region.words} of the image")
        search = self.searches[thing]
        unchecked = search.unscaled if isinstance(search, Census) else []
        return " ".join(part for part in words if part not in unchecked)

    def annotate(self, answer: Answer) -> Answer:
        """Add to an answer all that limits it, and doubt it if that could change it."""
        plan = self.plan
        noted = plan.sought if plan.needs_objects else plan.essential
        answer.notes += [note for thing in noted for note in self._notes_on(thing)]
        answer.notes += [
            f"The {anchor.target.phrase} was not found, so '{anchor.words}' is unconfirmed."
            for anchor in plan.conditions
            if not self.best(anchor.target)
        ]
        answer.notes += [f"The search did not check '{words}'." for words in plan.unchecked]
        unseen = [
            thing for thing in plan.sought if thing in self.too_coarse and not self.best(thing)
        ]
        if any(thing in plan.essential for thing in unseen):
            self._too_coarse(answer, unseen)
        elif any(not self.best(anchor.target) for anchor in plan.conditions) and plan.needs_objects:
            answer.doubt()
        if blank := [thing for thing in plan.essential if self._is_blank(thing)]:
            where = blank[0].region and blank[0].region.words
            answer.text = f"The {where} of the image has no data, so this cannot be told."
            answer.value, answer.range, answer.evidence = None, None, []
            answer.doubt()
        censuses = [one for one in self.searches.values() if isinstance(one, Census)]
        if any(one.rough for one in censuses) and plan.intent not in ("locate", "presence"):
            answer.doubt()
        for words in (words for census in censuses for words in census.unscaled):
            answer.doubt(f"'{words}' was not checked: the image has no scale. Set `gsd`.")
        if (
            plan.needs_objects
            and any(self._unmeasured(t) for t in plan.targets)
            and answer.evidence
        ):
            answer.doubt()
        # Where there is no such thing at all, no further condition can matter.
        if answer.status == "unsure" or (plan.unchecked and answer.evidence):
            answer.doubt()
        answer.notes = [*dict.fromkeys(answer.notes)]
        return answer

    def _evidence(self, found: list[tuple[Target, Finding]]) -> list[Evidence]:
        layout = Layout(self.raster, [finding for _, finding in found])
        return layout.evidence([self.label(*pair) for pair in found])

    def _is_blank(self, thing: Target) -> bool:
        """Whether nothing was found because all of its region is nodata."""
        if not thing.region or self.best(thing) or self.raster.coverage.is_full:
            return False
        region = region_shape(self.raster, thing.region) & shapely.box(*self.raster.bounds)
        return bool((region & self.raster.coverage.outline).area < _BLANK * region.area)

    def _too_coarse(self, answer: Answer, things: list[Target]) -> None:
        names = " or ".join(plural(thing.name) for thing in things)
        scale = f"{self.raster.metres_per_pixel:.2g} m a pixel"
        caveat = f"At {scale}, this image is too coarse to show {names}."
        if answer.evidence and self.plan.intent != "compare":
            answer.text += f" {caveat}"
        else:
            answer.text, answer.value, answer.range = caveat, None, None
        answer.doubt()

    def _unmeasured(self, thing: Target) -> str:
        """The words that only guided the search."""
        known = MEASURED_WORDS if isinstance(self.searches[thing], Census) else COLOUR_TERMS
        return " ".join(
            [*(word for word in thing.attributes if word not in known), thing.detail]
        ).strip()

    def _notes_on(self, thing: Target) -> list[str]:
        search = self.searches[thing]
        notes = [*search.notes]
        if isinstance(search, Census):
            if not search.searched:
                return notes
            if thing == self.plan.reference and search.found[1:] and not thing.rank:
                others = f"{len(search.found)} {plural(thing.name)}"
                notes.append(f"Of the {others} found, the clearest was measured from.")
            if search.rough:
                notes.append(f"No single {thing.name} could be outlined, so its extent is rough.")
        area = "the whole image"
        if search.area != self.raster.bounds:
            area = "pixels [{}, {}, {}, {}]".format(*self.raster.to_viewed(search.area).rounded())
        scale = search.pixels_per_sample
        resolution = "full resolution" if scale == 1 else f"1/{scale:.2g} resolution"
        closer = (
            ""
            if scale == 1 or search.source == "trained"
            else ", and the likeliest places more closely"
        )
        notes.append(f"Searched {area} for '{thing.phrase}' at {resolution}{closer}.")
        if search.source == "examples":
            examples = "the example pointed at" if thing.like else "examples from the library"
            notes.append(f"'{thing.name}' was matched with {examples}.")
        if not search.found:
            if not self.is_absent(thing):
                notes.append(f"The best match for '{thing.phrase}' was too weak to show.")
            return notes
        if unmeasured := self._unmeasured(thing):
            notes.append(f"'{unmeasured}' guided the search, but was not checked by itself.")
        return notes
