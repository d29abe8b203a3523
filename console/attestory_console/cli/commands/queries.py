"""The `questions`, `sparql` and `validate` commands."""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from attestory.errors import BadInput, Invalidated
from attestory.inputs import Question, get_question, parse_parameters, read_text
from attestory.results import Answer, compact_iri
from attestory_console.cli import output
from attestory_console.cli.session import Session, read_command
from attestory_console.render.answer_table import tabulate_answer

_TERMINAL_ROW_LIMIT = 50

Filter = Annotated[
    str, Option("--filter", metavar="FILTER", help="Only the entries that match, as for `log`.")
]
Enriched = Annotated[bool, Option("--enriched", help="Include external, PROPOSED triples.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")]


@read_command
def questions(
    session: Session,
    name: Annotated[str | None, Argument(metavar="NAME")] = None,
    parameters: Annotated[list[str] | None, Argument(metavar="PARAMETER=VALUE")] = None,
    filter: Filter = "",
    csv: Csv = False,
    everything: Annotated[bool, Option("--all", help="Every row, even on a terminal.")] = False,
    show: Annotated[bool, Option("--show", help="Print the question's query instead.")] = False,
) -> None:
    """Answer a named audit question, or with no name list them all.

    \b
      attestory questions permits-without-outcome minutes=30
      attestory questions under-policy policy=REFUND-POLICY-1.0 --csv
    """
    workspace, arguments = session.workspace, parse_parameters(parameters or [])
    if name is None:
        return _print_questions(session, workspace.questions())
    if show:
        question = get_question(name)
        return (
            output.print_json_lines([question])
            if session.json
            else output.print_text(question.text)
        )
    if everything or csv or session.json or not sys.stdout.isatty():
        return _print_answer(
            session, workspace.question_pages(name, arguments, session.as_of, filter), csv
        )
    answer = workspace.question(name, arguments, session.as_of, filter, limit=_TERMINAL_ROW_LIMIT)
    _print_answer(session, [replace(answer, more=False)], csv)
    return (
        output.print_note(f"The first {_TERMINAL_ROW_LIMIT} rows; --all gives all.")
        if answer.more
        else None
    )


def _print_questions(session: Session, available: list[Question]) -> None:
    def format_usage(question: Question) -> str:
        return " ".join(
            f"{name}=…" if parameter.default is None else f"[{name}={parameter.default}]"
            for name, parameter in question.parameters.items()
        )

    rows = ((q.name, [q.asks, output.Styled(format_usage(q), "dim")]) for q in available)
    session.print_table(available, ("name", "asks"), rows, "There are no questions.")


def _print_answer(session: Session, pages: Iterable[Answer], csv: bool) -> None:
    if csv and session.json:
        raise BadInput("give --csv or --json, not both")
    pages = _report_notes(pages)
    if not (csv or session.json):
        return _print_answer_table(pages)
    for page_index, answer in enumerate(pages):
        if session.json:
            output.print_json_lines(answer.to_records())
        elif sys.stdout.isatty():
            output.print_text(answer.to_csv(header=not page_index).replace("\r\n", "\n"))
        else:
            output.write_bytes(answer.to_csv(header=not page_index).encode())
    return None


def _report_notes(pages: Iterable[Answer]) -> Iterator[Answer]:
    for answer in pages:
        if answer.note:
            output.print_note(f"Nothing can match: {answer.note}")
        yield answer


def _print_answer_table(pages: Iterator[Answer]) -> None:
    first_page = next(pages)
    headings, columns = tabulate_answer(first_page)
    if not first_page.more:
        return output.print_table(headings, zip(*columns, strict=True), "No rows.")
    widths = [len(f"#{first_page.moment.seq}") if title == "seq" else 0 for title in headings]
    later_pages = (tabulate_answer(page).columns for page in pages)
    return output.print_paged_table(headings, chain([columns], later_pages), widths)


@read_command
def sparql(
    session: Session,
    query: Annotated[str, Argument(metavar="QUERY_OR_FILE")],
    filter: Filter = "",
    csv: Csv = False,
    enriched: Enriched = False,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The query timeout.")] = 30,
) -> None:
    """Query the ledger as a graph, with SELECT, ASK, CONSTRUCT or DESCRIBE.

    Each entry is a named graph, and the default graph is their union. The prefixes gov:, entry:,
    human:, agent:, mandate: and others are already declared.

    \b
      attestory sparql 'SELECT * { ?mandate gov:issuedBy human:h-alex }'
    """
    is_query = re.search(r"[{}\n]|^\s*(SELECT|DESCRIBE|PREFIX|LOAD|DROP|CLEAR)\s", query, re.I)
    text = query if is_query or not query.strip() else read_text(query)
    answer = session.workspace.sparql(text, filter, session.as_of, enriched, timeout)
    _print_answer(session, [answer], csv)


@read_command
def validate(
    session: Session,
    file: Annotated[str | None, Argument(metavar="FILE")] = None,
    filter: Filter = "",
) -> int:
    """Check the ledger's graph, or an RDF file, against the SHACL shapes. A violation exits 5."""
    workspace = session.workspace
    if file and (filter or session.as_of):
        raise BadInput("FILE cannot be combined with --filter or --as-of")
    with output.show_progress("Validating entries") as advance:
        validation = (
            workspace.validate_file(file)
            if file
            else workspace.validate(filter, session.as_of, advance)
        )
    if validation.violations and not session.json:
        ledger = workspace.status().ledger
        rows = (
            (
                compact_iri(v.node, ledger),
                compact_iri(v.path, ledger),
                v.value,
                v.message,
            )
            for v in validation.violations
        )
        output.print_table(("node", "property", "value", "problem"), rows, "")
    verdict = ("passed", "CONFORMS") if validation.conforms else ("failed", "DOES NOT CONFORM")
    counts = f"{validation.triples:,} triples, {len(validation.violations):,} violations"
    session.print_result(validation, output.format_state(*verdict), counts)
    return 0 if validation.conforms else Invalidated.exit_code
