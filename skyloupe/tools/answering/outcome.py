"""What the searches for a plan add up to: evidence, and the notes that qualify it."""

from dataclasses import dataclass

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.findings import ABSENT, CONFIDENT, Finding, Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.core.regions import Region
from skyloupe.imagery.colour import COLOUR_WORDS
from skyloupe.imagery.raster import Raster
from skyloupe.tools.places import is_placed


@dataclass(frozen=True)
class Outcome:
    raster: Raster
    plan: Plan
    searches: dict[Target, Search]

    def shown(self, thing: Target) -> list[Finding]:
        """The best place, and the others that are too strong to leave out."""
        found = self.searches[thing].found
        return found[:1] + [other for other in found[1:] if other.confidence >= CONFIDENT]

    def best(self, thing: Target) -> Finding | None:
        return next(iter(self.searches[thing].found), None)

    def is_absent(self, thing: Target) -> bool:
        return all(finding.confidence < ABSENT for finding in self.searches[thing].findings)

    def is_as_asked(self, thing: Target) -> bool:
        best = self.best(thing)
        return bool(best and best.fits and not self.searches[thing].outside_region)

    def evidence(self, things: list[Target], fitting_only: bool = False) -> list[Evidence]:
        """Each thing's best place, then the others."""
        ranked = [
            (rank > 0, thing, finding)
            for thing in things
            for rank, finding in enumerate(self.shown(thing))
            if finding.fits or not fitting_only
        ]
        ranked.sort(key=lambda entry: entry[0])
        return [self._evidence(thing, finding) for _, thing, finding in ranked]

    def anchor_evidence(self) -> list[Evidence]:
        """The things that the best target was placed by, so that the placing can be checked."""
        best = self.best(self.plan.targets[0])
        bearing = (
            [
                self._evidence(anchor.target, finding)
                for finding in self.searches[anchor.target].found
                if best and is_placed(self.raster, best.box, anchor, finding.box)
            ]
            for anchor in self.plan.conditions
        )
        return [found[0] for found in bearing if found]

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

    def wanted(self, thing: Target) -> str:
        """The thing with all its conditions: "red boat near the pier in the upper left"."""
        words = [thing.phrase]
        if thing in self.plan.targets:
            words += [anchor.words for anchor in self.plan.conditions]
        if thing.region:
            words.append(f"in the {thing.region.words} of the image")
        return " ".join(words)

    def annotate(self, answer: Answer) -> Answer:
        """Add to an answer all that limits it, and doubt it if that could change it."""
        plan = self.plan
        answer.notes += [note for thing in plan.essential for note in self._notes_on(thing)]
        answer.notes += [
            f"The {anchor.target.phrase} was not found, so '{anchor.words}' is unconfirmed."
            for anchor in plan.conditions
            if not self.best(anchor.target)
        ]
        answer.notes += [f"The search did not check '{words}'." for words in plan.unchecked]
        # Where there is no such thing at all, no further condition can matter.
        if answer.status == "unsure" or (plan.unchecked and answer.evidence):
            answer.doubt()
        return answer

    def _evidence(self, thing: Target, finding: Finding) -> Evidence:
        return Evidence(
            label=thing.phrase if finding.fits else thing.name,
            score=round(finding.confidence, 3),
            box=finding.box,
            lonlat=self.raster.lonlat(finding.box.centre),
        )

    def _notes_on(self, thing: Target) -> list[str]:
        search, notes = self.searches[thing], []
        area = "the whole image"
        if search.area != self.raster.bounds:
            area = "pixels [{}, {}, {}, {}]".format(*search.area.rounded())
        scale = search.pixels_per_sample
        resolution = "full resolution" if scale == 1 else f"1/{scale:.2g} resolution"
        closer = "" if scale == 1 else ", and the likeliest places more closely"
        notes.append(f"Searched {area} for '{thing.phrase}' at {resolution}{closer}.")
        if search.source == "examples":
            notes.append(f"'{thing.name}' was matched with examples from the library.")
        if not search.found:
            if not self.is_absent(thing):
                notes.append(f"The best match for '{thing.phrase}' was too weak to show.")
            return notes
        looks = [word for word in thing.attributes if word not in {*COLOUR_WORDS, "and", "or"}]
        if unmeasured := " ".join([*looks, thing.detail]).strip():
            notes.append(f"'{unmeasured}' guided the search, but was not checked by itself.")
        return notes
