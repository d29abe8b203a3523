"""Parse the filter language of the console and the CLI, and translate it to SQL.

    agent:refund verdict:deny,hold not:reason:REPLAYED_REQUEST since:30m amount:500.. "free text"

Terms are ANDed and a comma is OR. Any other field name is a field of the request or memory item.
"""

import glob
import json
import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from itertools import product
from typing import Any, NamedTuple

from attestory.currency import get_exponents
from attestory.errors import BadInput
from attestory.parsing.input_files import format_suggestion
from attestory.state.registry import ENTRY_TYPES
from attestory.timestamps import parse_time

MAX_TERMS = 50
MAX_LENGTH = 10_000

TEXT_FIELDS = (
    *("agent", "verdict", "reason", "action", "mandate", "person", "request", "record"),
    *("type", "tenant", "currency", "policy", "node"),
)
NUMBER_FIELDS = ("amount", "seq", "hold")
FIELDS = (*TEXT_FIELDS, *NUMBER_FIELDS, "since", "until")

_ALIASES = {
    "decision": "verdict",
    "human": "person",
    "human_id": "person",
    **{f"{name}_id": name for name in ("agent", "mandate", "request")},
}
_VERDICTS = ("permit", "deny", "hold")
_TOKEN_PATTERN = re.compile(r'(?:"[^"]*"|[^\s"])+')
_FIELD_PATTERN = re.compile(r"([^\W\d][\w.-]*):(?!//)(.*)", re.DOTALL)
_VALUE_PATTERN = re.compile(r'(?:"[^"]*"|[^,"])+')
_THOUSANDS_PATTERN = re.compile(r"(?:^|\.\.)\d{1,3},\d{3}(?!\d)")
_SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")
_NUMBER_REGEX = r"[#@]?(\d{1,16}(?:\.\d{1,4})?)"
# DuckDB lowercases both sides, since Python lowercases letters such as İ and final Σ differently.
_LIKE = "LIKE lower(?) ESCAPE '\\'"
_MAX_EXPONENT = 4
"""Amounts are compared in units of 10 ** -_MAX_EXPONENT, the smallest in ISO 4217."""
_MEMORY_CONTENT = "coalesce(line -> '$.body.proposal.content', line -> '$.body.content')"
FIELD_OBJECT_SQL = f"""coalesce(line -> '$.body.request',
                            json_merge_patch({_MEMORY_CONTENT}, {_MEMORY_CONTENT} -> 'fields'))"""
"""SQL for the JSON object that other field names address: a request, or a memory item."""


class Term(NamedTuple):
    field: str
    """Empty for free text."""
    values: tuple[str, ...]
    negated: bool = False


class Filter(NamedTuple):
    terms: tuple[Term, ...] = ()
    since: datetime | None = None
    until: datetime | None = None

    @property
    def request_fields(self) -> list[str]:
        return [term.field for term in self.terms if term.field and term.field not in FIELDS]

    @property
    def compares_amounts(self) -> bool:
        return any(term.field == "amount" for term in self.terms)

    def drop_fields(self, *fields: str) -> Filter:
        return self._replace(terms=tuple(term for term in self.terms if term.field not in fields))


def join_arguments(arguments: list[str]) -> str:
    """Join command-line `arguments` into a filter, restoring the quotes that the shell removed.

    An argument that contains quotes or several field terms is a complete filter, and is not quoted.
    """

    def quote_argument(argument: str) -> str:
        term = _FIELD_PATTERN.fullmatch(argument.removeprefix("not:"))
        if '"' in argument or not re.search(r"\s", argument):
            return argument
        if term is None:
            return re.sub("^(not:)?(.*)", r'\1"\2"', argument, flags=re.DOTALL)
        is_complete = any(_FIELD_PATTERN.fullmatch(part) for part in argument.split()[1:])
        return argument if is_complete else f'{argument.removesuffix(term[2])}"{term[2]}"'

    return " ".join(map(quote_argument, arguments))


def parse_filter(text: str, now: datetime) -> Filter:
    if len(text) > MAX_LENGTH or text.count('"') % 2:
        raise BadInput(f"close every quote, and keep the filter under {MAX_LENGTH:,} characters")
    if _SURROGATE_PATTERN.search(text):
        raise BadInput("the filter is not valid Unicode text")
    terms, times = [], {}
    for token in _TOKEN_PATTERN.findall(text):
        _reject_common_mistakes(token)
        negated, token = token.startswith("not:"), token.removeprefix("not:")
        match = _FIELD_PATTERN.fullmatch(token)
        if match is None:
            terms.append(Term("", (token.replace('"', ""),), negated))
            continue
        field = match[1].lower() if match[1].lower() in (*FIELDS, *_ALIASES) else match[1]
        values = tuple(value.replace('"', "") for value in _VALUE_PATTERN.findall(match[2]))
        if "" in field.split("."):
            raise BadInput(f"{field}: a dot must separate two names; for free text, use quotes")
        if not values:
            raise BadInput(f"{field}: needs a value after the colon")
        if field not in ("since", "until"):
            terms.append(Term(_ALIASES.get(field, field), values, negated))
        elif negated or field in times or values[1:]:
            raise BadInput("give since: and until: once each, with one time and no not:")
        else:
            times[field] = parse_time(values[0], now, inclusive=field == "until")
    if sum(len(term.values) for term in terms) > MAX_TERMS:
        raise BadInput(f"a filter may have at most {MAX_TERMS} terms")
    build_condition(tuple(terms), 0, 0)
    return Filter(tuple(terms), times.get("since"), times.get("until"))


def _reject_common_mistakes(token: str) -> None:
    """Raise BadInput for a `token` that would parse as an unintended filter and miscount."""
    field, colon, values = token.removeprefix("not:").partition(":")
    field = field.lower()
    if token == "not:":
        raise BadInput("not: needs a term directly after it, such as not:verdict:deny")
    if token in ("AND", "OR", "NOT"):
        raise BadInput(
            "terms are ANDed, a comma is OR (verdict:deny,hold) and not: negates; "
            f"to search for the word, write {token.lower()}"
        )
    if colon and field.startswith(("-", "!")) and field[1:] in FIELDS:
        raise BadInput(f"to negate a term, write not:{field[1:]}:{values}")
    if values.endswith(",") and _FIELD_PATTERN.fullmatch(token.removeprefix("not:")):
        raise BadInput(f"{token} needs a value after the comma, with no space")
    if field == "amount" and _THOUSANDS_PATTERN.search(values):
        raise BadInput(
            f"{token}: leave out a comma between thousands; for either of two amounts, "
            "write them as 100.00,250.00"
        )


def build_condition(terms: tuple[Term, ...], start: int, end: int) -> tuple[str, list[Any]]:
    """Return SQL and parameters for `terms` over the timeline, from position `start` to `end`.

    Values are always bound as parameters.
    """
    range_condition = f"seq >= {start:d} AND seq < {end:d}"
    clauses, parameters = [range_condition], []
    for field, values, negated in terms:
        alternatives = [_build_value_condition(field, value) for value in values]
        any_value = " OR ".join(sql for sql, _ in alternatives)
        if field not in FIELDS:
            any_value = (
                f"seq IN (SELECT seq FROM ledger.entries WHERE {range_condition} AND ({any_value}))"
            )
        clauses.append(f"({any_value}) IS NOT TRUE" if negated else f"({any_value})")
        parameters += [value for _, bound_values in alternatives for value in bound_values]
    return " AND ".join(clauses), parameters


def to_json_path(field: str) -> str:
    return "$" + "".join(f'."{step}"' for step in field.split("."))


def _to_like_pattern(text: str) -> str:
    return re.sub(r"([\\%_])", r"\\\1", text).replace("*", "%")


def matches_term(term: Term, values: Iterable[str]) -> bool:
    """Evaluate a text `term` as its SQL would: true if any of `values` matches, unless negated."""
    patterns = [
        "*".join(map(glob.escape, term_value.lower().split("*"))) for term_value in term.values
    ]
    pairs = product(values, patterns)
    return any(fnmatchcase(value.lower(), pattern) for value, pattern in pairs) != term.negated


def _escape_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _build_substring_condition(escaped_text: str) -> tuple[str, list[Any]]:
    """Match a substring, prefiltering on part of it because lowercasing every line is slow.

    The prefilter is fast only for ASCII, and i, k and s each have a non-ASCII case variant.
    """
    part = max(re.split("[^ -~]|[iksIKS]", escaped_text), key=len)
    sql = "CASE WHEN regexp_matches(line, ?, 'i') THEN contains(lower(line), lower(?)) END"
    return sql, [re.escape(part), escaped_text]


def _build_free_text_condition(text: str) -> tuple[str, list[Any]]:
    if "*" in text:
        return f"lower(line) {_LIKE}", [_to_like_pattern(f"*{_escape_json(text)}*")]
    if re.fullmatch("[0-9a-f]{1,7}", hexadecimal := text.lower()):
        # Hashes are long enough to contain any short run of digits, so they are excluded.
        unhashed = "regexp_replace(line, '[0-9a-f]{64}', '', 'g')"
        digits = re.sub("[a-f].*", "", hexadecimal)
        return f"contains(line, ?) AND contains(lower({unhashed}), ?)", [digits, hexadecimal]
    return _build_substring_condition(_escape_json(text))


def _build_request_condition(field: str, value: str) -> tuple[str, list[Any]]:
    """Match a request field, or any item of a list. Only prefiltered lines are parsed."""
    extracted = f"try(json_extract_string({FIELD_OBJECT_SQL}, ?))"
    prefilter, prefilter_parameters = _build_substring_condition(
        max(_escape_json(value).split("*"), key=len)
    )
    sql = f"""CASE WHEN {prefilter} THEN lower({extracted}) {_LIKE}
              OR CASE WHEN contains(line, ?)
                      THEN list_bool_or([lower(item) {_LIKE} FOR item IN {extracted}]) END END"""
    path, pattern, list_marker = (
        to_json_path(field),
        _to_like_pattern(value),
        f'"{field.split(".")[-1]}":[',
    )
    return sql, [*prefilter_parameters, path, pattern, list_marker, pattern, f"{path}[*]"]


def _build_value_condition(field: str, value: str) -> tuple[str, list[Any]]:
    pattern = _to_like_pattern(value)
    if field not in FIELDS:
        return (
            _build_request_condition(field, value) if field else _build_free_text_condition(value)
        )
    if field in NUMBER_FIELDS:
        return _build_range_condition(field, value)
    if field == "verdict":
        _check_choice(field, value.lower(), _VERDICTS)
        return "verdict = ?", [value.upper()]
    if field == "type":
        types = tuple(ENTRY_TYPES)
        if "*" not in value:
            _check_choice(field, value.lower(), (*types, *(name.split(".")[0] for name in types)))
        return f"type {_LIKE} OR type {_LIKE}", [pattern, f"{pattern}.%"]
    if field == "agent":  # the last part of an id, such as `refund`, also matches
        return f"lower(agent) {_LIKE} OR lower(agent) {_LIKE}", [pattern, f"%/{pattern}"]
    if field == "reason":
        any_rule = f"list_bool_or([lower(rule) {_LIKE} FOR rule IN rules])"
        return f"lower(reason) {_LIKE} OR {any_rule}", [pattern, pattern]
    if field == "policy":
        return f"lower(policy) {_LIKE} OR lower(policy_id) {_LIKE}", [f"{pattern}%", pattern]
    return f"lower({field}) {_LIKE}", [pattern]


def _check_choice(field: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        hint = (
            format_suggestion(value, choices) or f"; use one of {', '.join(sorted(set(choices)))}"
        )
        raise BadInput(f"there is no {field} {value}{hint}")


def _build_range_condition(field: str, value: str) -> tuple[str, list[Any]]:
    match = re.fullmatch(
        rf"{_NUMBER_REGEX}|(?:{_NUMBER_REGEX})?\.\.(?:{_NUMBER_REGEX})?", value, re.ASCII
    )
    if match is None or not any(match.groups()) or (len(value) > 1 and value.startswith("00")):
        raise BadInput(
            f"{field}:{value}: write a plain number or a range, such as 500.. or 10..20.50"
        )
    low, high = match[1] or match[2] or "0", match[1] or match[3] or "9" * 17
    if Decimal(low) > Decimal(high):
        raise BadInput(f"{field}:{value}: write the smaller number first")
    if field != "amount" and "." in low + high:
        raise BadInput(f"{field}:{value}: write an integer, or a range such as 10..20")
    column = _build_scaled_amount_sql() if field == "amount" else field
    unit = 10**_MAX_EXPONENT if field == "amount" else 1
    return f"{column} BETWEEN ? AND ?", [int(Decimal(bound) * unit) for bound in (low, high)]


def _build_scaled_amount_sql() -> str:
    cases = " ".join(
        f"WHEN '{code}' THEN {10 ** (_MAX_EXPONENT - exponent)}"
        for code, exponent in get_exponents().items()
    )
    default = 10 ** (_MAX_EXPONENT - 2)
    return f"amount_cents::HUGEINT * CASE upper(currency) {cases} ELSE {default} END"
