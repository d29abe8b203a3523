"""Parse an amount, a count or an ordinal in a claim, with its unit and bounds."""

import re
from decimal import Decimal

from attestory.memory.conflicts.values import Span, Value

_ZERO_TO_NINETEEN = """zero one two three four five six seven eight nine ten eleven twelve
thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINAL_WORDS = """first second third fourth fifth sixth seventh eighth ninth tenth
eleventh twelfth
thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"""
_CARDINALS = {word: n for n, word in enumerate(_ZERO_TO_NINETEEN.split())}
_CARDINALS |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_ORDINALS = {word: n for n, word in enumerate(_ORDINAL_WORDS.split(), 1)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12, "k": 10**3, "m": 10**6, "bn": 10**9, "b": 10**9}
NUMBER_WORDS = frozenset([*_CARDINALS, *_ORDINALS])

# Each line has a dimension, the unit's multiplier, and the unit's names.
_UNIT_TABLE = """
dollars 1 $ usd dollar
dollars 0.01 cent
euros 1 € eur euro
pounds 1 £ gbp pound
yen 1 ¥ jpy yen
percent 1 % percent pct
duration 0.001 ms millisecond
duration 1 s sec second
duration 60 min minute
duration 3600 h hr hour
duration 86400 day
duration 604800 week
months 1 month
months 12 yr year
length 0.01 cm
length 1 meter metre
length 1000 km kilometer kilometre
mass 1 g gram
mass 1000 kg kilogram
bytes 1e3 kb
bytes 1e6 mb
bytes 1e9 gb
bytes 1e12 tb
"""
_UNITS = {
    name + plural: (unit, Decimal(size))
    for unit, size, *names in map(str.split, _UNIT_TABLE.strip().splitlines())
    for name in names
    for plural in ("s", "")
}
_UNITS["ms"] = ("duration", Decimal("0.001"))

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?"
_CARDINAL_PATTERN = "|".join(sorted(_CARDINALS, reverse=True))
_SCALE_PATTERN = "dozen|hundred|thousand|million|billion|trillion"
_QUANTITY = re.compile(
    rf"(?P<sign>[$€£¥] ?|(?:usd|eur|gbp) )?"
    rf"(?:(?P<digits>-?{_DIGITS})(?:(?: ?[-–] ?| to )[$€£¥]?(?P<until>{_DIGITS}))?"
    rf"(?P<scale>k|m|bn?| (?:{_SCALE_PATTERN}))?"
    rf"|(?P<words>(?:{_CARDINAL_PATTERN})"
    rf"(?:(?:[ -]|(?<=[dn]) and )(?:{_CARDINAL_PATTERN}|{_SCALE_PATTERN})){{0,12}})\b)"
    rf"(?:[ -]?(?P<unit>{'|'.join(map(re.escape, sorted(_UNITS, reverse=True)))}))?"
    r"(?![^\W_]|\.\d)",
    re.I,
)
_ORDINAL_PATTERN = re.compile(rf"(?:(\d{{1,9}})(?:st|nd|rd|th)|({'|'.join(_ORDINALS)}))\b", re.I)
_BOUND = re.compile(
    r"\b(?:(?P<above>over|above|at least|more than|exceeds?|after|since)"
    r"|(?P<below>under|below|at most|up to|less than|fewer than|within|before|by|until)"
    r"|about|around|approximately|roughly|nearly|almost|circa) $",
    re.I,
)
_INFINITY = Decimal("Infinity")


def parse_quantity_at(text: str, start: int) -> Value | None:
    """Return the quantity at index `start` of `text`, or None. An unknown unit is ""."""
    if rank := _ORDINAL_PATTERN.match(text, start):
        ordinal = int(rank[1]) if rank[1] else _ORDINALS[rank[2].casefold()]
        return Value("rank", ((ordinal, ordinal),), rank[0])
    match = _QUANTITY.match(text, start)
    if not match:
        return None
    unit, multiplier = _UNITS.get(
        (match["sign"] or match["unit"] or "").strip().casefold(), ("", 1)
    )
    multiplier *= _SCALES.get((match["scale"] or "").strip().casefold(), 1)
    low = _parse_digits(match["digits"]) if match["digits"] else _parse_number_words(match["words"])
    high = max(low, _parse_digits(match["until"])) if match["until"] else low
    return Value(unit, ((low * multiplier, high * multiplier),), match[0])


def apply_bound(value: Value, preceding_text: str) -> Value:
    """Widen `value` by a qualifier in `preceding_text`: "over 500", "about 500", "before 2020"."""
    bound = _BOUND.search(preceding_text)
    if not bound or (bound[0].lower() == "by " and value.unit != "date"):
        return value
    span: Span
    low, high = next(span for span in value.spans if span)
    if bound["above"] or bound["below"]:
        span = (low, _INFINITY) if bound["above"] else (-_INFINITY, high)
    else:
        tolerance = 2 if value.unit == "date" else abs(Decimal(high)) / 10
        span = (low - tolerance, high + tolerance)
    span_index = value.spans.index((low, high))
    spans = tuple(span if n == span_index else None for n in range(len(value.spans)))
    return value._replace(spans=spans)


def _parse_digits(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


def _parse_number_words(text: str) -> Decimal:
    total = group = 0
    for word in text.casefold().replace("-", " ").split():
        scale = _SCALES.get(word, 1)
        group = (group + _CARDINALS.get(word, 0)) * scale
        if scale >= 1000:
            total, group = total + group, 0
    return Decimal(total + group)
