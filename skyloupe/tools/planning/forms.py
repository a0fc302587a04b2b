"""The forms that questions take. The first that fits decides.

They match normalised text, from which regions and "in this image" have been cut. Group `a` is
what is asked about, and `b` is its point of reference.
"""

from skyloupe.core.plan import Intent, Measure
from skyloupe.imagery.colour import COLOUR_WORDS
from skyloupe.tools.planning.conditions import RANK
from skyloupe.tools.planning.numbers import BOUND, NUMBER, UNIT
from skyloupe.tools.planning.words import FRAME

BE = "(?:is|are|was|were)"
_A, _B, _THE_A = "(?P<a>.+?)", "(?P<b>.+?)", "(?P<a>the .+?)"
_WE = "(?:i|you|we|one)"
_VERSUS = (
    "(?:relative to|in relation to|with respect to|compared (?:to|with)|(?:as )?seen from|from)"
)
_SIDE = "(?:left|right|above|below|north|south|east|west)"
_WAY = "(?:to the |on the )?(?:(?:north|south|upper|lower) )?" + _SIDE
SIDE_OF = f"{_WAY} of|above|below"
_BESIDE = f"(?:{_WAY} of|next to|close to|near|beside|above|below|inside)"
_COLOUR = f"(?:{'|'.join(COLOUR_WORDS)})"
_PART = "(?:part|corner|quadrant|side|area|half|region|section|portion|quarter)"
_TRAIT = "(?:kind|type|sort|shape|model|condition|state|material|purpose)s?"
_THIS = rf"(?:it|this|(?:the|this) (?:\w+ )?(?:{FRAME}|area|site|place))"
_CONTAINS = r"(?:contain|show|includ|featur|depict|hold)\w*|ha(?:s|ve)(?: got)?|got|home to"
_THINGS = "(?:objects|things|features|items)"
_ALL = "(?:(?:total|combined|average|mean|median|typical) )?"
_FIND = (
    "(?:find|locate|show|see|get|spot|detect|highlight|mark|pinpoint|point (?:out|to|at)"
    "|(?:search |i am looking |i'm looking )?for|zoom (?:in )?(?:to|on)|take me to)"
)

_PATTERNS: list[tuple[Intent, Measure | None, list[str]]] = [
    (
        "inventory",
        None,
        [
            f"^(?P<a>)what(?: all| else| (?:(?:kind|type|sort)s? of )?{_THINGS})?"
            f"(?: {BE}(?: there)?| (?:can|do) {_WE} (?:see|find|detect)| can be (?:seen|found)"
            f"| does {_THIS} (?:{_CONTAINS}))(?: (?:in|on) (?:{_THIS}|here)| here| present"
            "| visible| shown)*",
            "^(?P<a>)(?:list|count|detect|find|identify|name|show|how many)(?: me)?(?: all)?"
            "(?: of)?(?: the)? "
            f"(?:{_THINGS}|everything)(?: {BE}(?: there)?| (?:that )?you (?:can )?see)?",
            "^(?P<a>)(?:.* )?inventory(?: of .*)?",
        ],
    ),
    (
        "neighbours",
        None,
        [
            f"^what(?: else| (?:other )?{_THINGS})? (?:{BE}|lies?|can {_WE} see)(?: there)? "
            f"(?:{SIDE_OF}|(?:right )?next to|close to|near(?: to)?|beside|around|adjacent to"
            f"|(?:near|clos)est(?: to)?) {_THE_A}",
            f"^what surrounds {_THE_A}",
        ],
    ),
    (
        "measure",
        "distance",
        [
            f"how far (?:away |apart )?(?:is it from|{BE}) {_A} (?:away )?(?:from|to|and) {_B}",
            f"(?:distance between|how far apart {BE}) (?:the )?(?:two|2) (?P<a>(?P<b>.+))",
            f"distance (?:between|from|of) {_A} (?:and|to|from) {_B}",
        ],
    ),
    ("count", None, [f"^(?:how many(?! {UNIT})|count(?: up)?(?! of)) {_A}"]),
    (
        "measure",
        "length",
        [
            f"(?:how long {BE}|(?:length|diameter) of) {_A}",
            f"^what {BE} the {_ALL}{_A} (?:length|diameter)",
        ],
    ),
    ("measure", "width", [f"(?:how wide {BE}|width of) {_A}"]),
    (
        "measure",
        "area",
        [
            f"how (?:big|large) {BE} {_A}",
            f"(?:^|(?:what is|measure|estimate|calculate) (?:the )?){_ALL}(?:surface )?(?:area"
            "|size|footprint) "
            f"(?:of|covered by) {_A}",
            f"how (?:much (?:area|ground|land|space)|many {UNIT}) (?:does|do|{BE}) {_A}"
            "(?: cover| take up| occupy)?",
        ],
    ),
    (
        "count",
        None,
        [
            f"(?:how many|(?:number|count|tally|total) of) {_A}",
            f"^(?:tally|enumerate) {_A}",
            f"^(?:what is the |total )*{_A} count",
        ],
    ),
    (
        "colour",
        None,
        [
            f"colou?rs? (?:{BE}|of|does|do) {_A}",
            f"^what {BE} {_A} colou?rs?",
            f"^{BE} {_THE_A} {_COLOUR} or {_COLOUR}",
        ],
    ),
    (
        "relation",
        None,
        [
            f"(?:where {BE}|(?:position|location|direction) of|direction {BE}) {_A} {_VERSUS} {_B}",
            f"^{_VERSUS} {_B} where {BE} {_A}",
            f"(?:which|what) (?:way|direction) (?:does|do|{BE}) {_A} (?:lie )?{_VERSUS} {_B}",
            f"^{BE} {_THE_A} {_WAY}(?: of)? or {_WAY}(?: of)? {_B}",
        ],
    ),
    (
        "presence",
        None,
        [
            "^(?:(?:check|see|verify|determine|confirm|find out) )?(?:if|whether) "
            f"(?:{_THIS} (?:{_CONTAINS}) )?{_A}"
        ],
    ),
    (
        "locate",
        None,
        [
            f"(?:which|what) {_PART} (?:{BE}|{_CONTAINS}|does|do|can {_WE} (?:find|see)) {_A}"
            "(?: in| on| lie| sit)?",
            f"^where(?:abouts)?(?: exactly)?(?: {BE}| (?:can|could|do|does|would|might|should)"
            f"(?: {_WE} (?:find|see))?)? {_A}(?: {BE}| be| lie)?",
            "^(?!how|what (?!is|are))(?:.* )?"
            f"(?:location|position|coordinates|latitude and longitude) of {_A}",
            f"^{_FIND}(?: me| us)?(?: where)? {_A}",
            f"^(?:(?:which|what)(?: one)?(?: of)?|identify)(?! {_TRAIT}| direction)(?: {BE})? "
            f"(?P<a>(?:.* )?{RANK}(?: .*)?)",
            f"^(?:which|list)(?: of)? (?!{_TRAIT}|direction|way)(?P<a>.*(?:s {BE} .+|s))",
        ],
    ),
    (
        "presence",
        None,
        [
            f"^{BE} there {_A}",
            f"^{BE} (?P<a>the .+ {BOUND} {NUMBER}.*)",
            f"^{BE} the {_A} (?P<colour>{_COLOUR})",
            f"^(?:do|can|could|did) {_WE} (?:see|spot|have|find|make out|notice|detect) {_A}",
            f"^(?:{BE}|does|do|has|have) (?:{_THIS} )?(?:{_CONTAINS}) {_A}",
            f"^(?:{BE} (?=(?:any|an?|some) )|(?=any )){_A}",
            f"^(?:{BE}|can|does|do) {_A} (?:present|visible|shown|be seen|be found|appear|exist)",
            rf"^{BE} (?P<a>the .+ {_BESIDE} the \w+(?: \w+)?)",
        ],
    ),
    (
        "describe",
        None,
        [
            f"{_TRAIT} of (?P<a>.+ {BE} the {RANK})",
            rf"{_TRAIT} of \w+(?: \w+)? {BE} {_THE_A}",
            f"{_TRAIT} of {_A}",
            rf"^{BE} {_THE_A} (?:\w+ or )?\w+",
            f"{_THE_A}(?: (?:look like|made of|used for|doing))?",
        ],
    ),
]
FORMS = [
    (intent, measure, rf"\b{pattern}$")
    for intent, measure, patterns in _PATTERNS
    for pattern in patterns
]
