"""Named audit questions. Each is one SQL or SPARQL file in `ontology/questions`.

A file starts with a TOML header in comments: the description, the parameters and, for SPARQL, the
filter that selects the entries to load.
"""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, partial
from importlib.resources import files
from itertools import takewhile
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from attestory.errors import BadInput, NotFound
from attestory.graph.answer import Answer
from attestory.ledger.entry_graph import format_datetime, format_integer, format_string
from attestory.parsing.input_files import format_suggestion
from attestory.queries.context import ReadContext, to_naive_utc
from attestory.queries.filter import parse_filter
from attestory.queries.match_cache import build_visible_condition
from attestory.queries.timeline import require_one_currency
from attestory.timestamps import format_timestamp
lazy from attestory.graph import store_pool
lazy from attestory.graph.sandbox import Query
lazy from attestory.graph.scope import GraphScope
lazy from attestory.queries.views import RESOLVED_CITATIONS_SQL

MAX_ROWS = 100_000

_ANY_CURRENCY = "*"
_MAX_SUGGESTION_CANDIDATES = 2000
_NAME_EXPRESSIONS = {
    "belief": "if(type = 'memory.revision', node, NULL)",
    "currency": "upper(currency)",
    "policy": "policy_id",
    "request": "request",
    "status": "status",
}

_LANGUAGES = {"sql": ("sql", "--"), "rq": ("sparql", "#")}
# Formatting timestamps in DuckDB is several times faster than through Python datetimes.
_TIMESTAMP_SQL = """replace(strftime("{}", '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000Z', 'Z')"""


class Parameter(Struct, frozen=True, forbid_unknown_fields=True):
    help: str
    default: str | int | None = None
    """If None, the parameter is a required string. An integer default makes it an integer."""
    refers_to: Literal["belief", "currency", "person", "policy", "request", "status"] | None = None
    """The type of object that the value names. An empty answer notes if it does not exist."""


class Question(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    language: Literal["sql", "sparql"]
    asks: str
    text: str
    parameters: dict[str, Parameter] = {}
    filter: str = ""
    context: str = ""
    """A filter for the entries that a caller's filter must not hide, such as revocations."""
    compared_amounts: str = ""
    """A filter for the entries whose amounts it compares. They must have one `currency`."""

    def bind_parameters(self, arguments: Mapping[str, str | int]) -> dict[str, Any]:
        for name in arguments.keys() - self.parameters.keys():
            accepted = f"; it takes {', '.join(self.parameters) or 'none'}"
            hint = format_suggestion(name, self.parameters) or accepted
            raise BadInput(f"{self.name} has no parameter {name}{hint}")
        values: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            value = arguments.get(name, parameter.default)
            if value is None or value == "":
                raise BadInput(f"{self.name} needs {name}=VALUE: {parameter.help}")
            is_number = isinstance(parameter.default, int)
            if is_number and not re.fullmatch("[0-9]{1,16}", str(value)):
                raise BadInput(f"{name} must be a whole number: {parameter.help}")
            values[name] = int(value) if is_number else str(value)
        return values


@cache
def load_questions() -> dict[str, Question]:
    questions = {}
    for file in (files("attestory.ontology") / "questions").iterdir():
        name, _, extension = file.name.rpartition(".")
        if extension in _LANGUAGES:
            questions[name] = _parse_question(name, *_LANGUAGES[extension], file.read_text("utf-8"))
    return dict(sorted(questions.items()))


def _parse_question(name: str, language: str, comment_prefix: str, text: str) -> Question:
    lines = text.splitlines()
    header = [line.removeprefix(comment_prefix) for line in takewhile(bool, lines)]
    fields = {"name": name, "language": language, "text": "\n".join(lines[len(header) + 1 :])}
    return msgspec.convert(tomllib.loads("\n".join(header)) | fields, Question)


def get_question(name: str) -> Question:
    if name not in load_questions():
        similar_names = [candidate for candidate in load_questions() if name in candidate]
        hint = (
            f"; did you mean {similar_names[0]}?"
            if similar_names
            else format_suggestion(name, load_questions())
        )
        hint = hint or "; run `attestory questions` to list them"
        raise NotFound(f"there is no question {name}{hint}")
    return load_questions()[name]


def parse_parameters(assignments: list[str]) -> dict[str, str | int]:
    arguments: dict[str, str | int] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or name in arguments:
            raise BadInput(f"{assignment}: give each parameter once, as NAME=VALUE")
        arguments[name] = value
    return arguments


def answer_question(
    context: ReadContext,
    name: str,
    arguments: Mapping[str, str | int],
    filter: str = "",
    offset: int = 0,
    limit: int = MAX_ROWS,
) -> Answer:
    question = get_question(name)
    if offset < 0 or not 0 <= limit <= MAX_ROWS:
        raise BadInput(f"limit must be from 0 to {MAX_ROWS:,}, and offset must be 0 or more")
    if filter.strip() and question.language == "sql":
        raise BadInput(f"{name} covers the whole ledger and takes no filter")
    # Each question ends in ORDER BY. One row past the limit shows whether there are more.
    text = f"{question.text}\nLIMIT {limit + 1:d} OFFSET {offset:d}"
    values = question.bind_parameters(arguments)
    if question.compared_amounts and values["currency"] == _ANY_CURRENCY:
        terms = parse_filter(question.compared_amounts, context.moment.time).terms
        matches, tenants = context.engine.matches, context.reader.tenants
        require_one_currency(matches.list_currencies(terms, tenants, 0, context.size), "currency=")
    if question.language == "sql":
        result = _run_sql(context, text, dict(values))
    else:
        context_filter = question.context if filter.strip() else ""
        result = _run_sparql(context, text, values, f"{question.filter} {filter}", context_filter)
    note = None if result.rows or offset else _describe_unknown_name(context, question, values)
    return replace(result, rows=result.rows[:limit], more=len(result.rows) > limit, note=note)


def _describe_unknown_name(
    context: ReadContext, question: Question, values: dict[str, Any]
) -> str | None:
    for name, parameter in question.parameters.items():
        kind, value = parameter.refers_to, values[name]
        if kind and value != parameter.default:
            known_names = _list_names(context, kind, value)
            if value not in known_names:
                as_of = "" if context.moment.live else " as of then"
                case_variants = [
                    candidate for candidate in known_names if candidate.lower() == value.lower()
                ]
                hint = (
                    f"; did you mean {case_variants[0]}?"
                    if case_variants
                    else format_suggestion(value, known_names)
                )
                return f"the ledger has no {kind} {value}{as_of}{hint}"
    return None


def _list_names(context: ReadContext, kind: str, value: str) -> list[str]:
    """Return the latest names of this `kind` that the reader may see, and `value` if it is one."""
    if kind == "person":
        return [person.name for person in context.state.people.values()]
    where, parameters = build_visible_condition((), context.reader.tenants, 0, context.size)
    sql = f"""SELECT {_NAME_EXPRESSIONS[kind]} AS name FROM timeline
              WHERE {where} AND name IS NOT NULL GROUP BY name
              ORDER BY lower(name) = lower(?) DESC, max(seq) DESC
              LIMIT {_MAX_SUGGESTION_CANDIDATES}"""
    return [name for (name,) in context.query_views(sql, [*parameters, value])]


def _run_sql(context: ReadContext, text: str, values: dict[str, Any]) -> Answer:
    """Run `text` with each view shadowed by a CTE of the rows that `context` may read."""
    where, tenants = build_visible_condition((), context.reader.tenants, 0, context.size)
    sql = f"""WITH timeline AS NOT MATERIALIZED (FROM memory.timeline WHERE {where}),
                   citations AS NOT MATERIALIZED ({RESOLVED_CITATIONS_SQL})
           """.replace("?", "$tenants")
    values |= {"tenants": tenants[0]} if tenants else {}
    values |= {"now": to_naive_utc(context.moment.time)} if "$now" in text else {}
    query = partial(context.engine.views.run_query, context.head.size, parameters=values)
    types = {name: column_type for name, column_type, *_ in query(f"DESCRIBE {sql} FROM ({text})")}
    cells = (
        _TIMESTAMP_SQL.format(name) if types[name] == "TIMESTAMP" else f'"{name}"' for name in types
    )
    rows = query(f"{sql} SELECT {', '.join(cells)} FROM ({text})")
    return Answer(context.moment, context.head.state.first_entry, [*types], [*map(list, rows)])


def _run_sparql(
    context: ReadContext, text: str, values: dict[str, Any], filter: str, context_filter: str
) -> Answer:

    literals = {"now": format_datetime(format_timestamp(context.moment.time))} | {
        name: format_string(value) if isinstance(value, str) else format_integer(value)
        for name, value in values.items()
    }
    query = Query(re.sub(r"\$(\w+)", lambda name: literals[name[1]], text), plain=True)
    scope = GraphScope(context, filter, context_filter=context_filter)
    result = Answer.from_json_lines(
        context.moment, scope.ledger, store_pool.run_sparql(scope, query).content
    )
    return replace(result, has_iris=False)
