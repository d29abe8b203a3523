"""Palette commands: each named question, and free SPARQL."""

import shlex
from collections.abc import Iterator
from functools import partial

from attestory.errors import BadInput
from attestory.inputs import Question, load_questions, parse_parameters
from attestory.results import Answer
from attestory_console.render.layout import Document
from attestory_console.tui.dialogs.palette import Choice
from attestory_console.tui.dialogs.prompt import PromptDialog
from attestory_console.tui.dialogs.query_results import QueryResultsDialog, QueryRunner
from attestory_console.tui.panes.pane import Pane

_MAX_ROW_COUNT = 5000
_EXAMPLE_QUERY = "SELECT * { ?decision gov:outcome 'DENY' ; gov:reason ?reason }"


def _open_question(question: Question, pane: Pane) -> None:
    def prepare_query(text: str) -> QueryRunner:
        try:
            arguments = shlex.split(text)
        except ValueError:
            raise BadInput("the parameters have an unclosed quote") from None
        if arguments and "=" not in text:
            arguments = [f"{next(iter(question.parameters))}={' '.join(arguments)}"]
        parameter_values = question.bind_parameters(parse_parameters(arguments))
        return partial(
            pane.session.workspace.question,
            question.name,
            parameter_values,
            limit=_MAX_ROW_COUNT,
        )

    def show_results(run_query: QueryRunner) -> None:
        pane.app.push_screen(
            QueryResultsDialog(
                pane.session,
                question.asks,
                run_query,
                pane.filter or pane.session.timeline_filter,
            )
        )

    if not question.parameters:
        show_results(prepare_query(""))
        return
    parameters = question.parameters.items()
    help_text = Document().add_paragraph(question.asks).add_blank_line()
    help_text.add_grid(((f"{name}=", "accent"), parameter.help) for name, parameter in parameters)
    defaults = {name: p.default for name, p in parameters if p.default is not None}
    initial_text = " ".join(f"{name}={default}" for name, default in defaults.items())
    pane.app.push_screen(
        PromptDialog(
            question.name, help_text, prepare_query, show_results, value=initial_text, verb="ask"
        )
    )


def _open_sparql_prompt(pane: Pane) -> None:
    """Prompt for a SPARQL query. The Timeline's filter limits the entries that it covers."""
    session, filter = pane.session, pane.session.timeline_filter

    def prepare_query(query: str) -> tuple[str, QueryRunner]:
        # Run it once here, so that an error is shown in the prompt, where it can be corrected.
        first_results = {session.as_of: session.workspace.sparql(query, filter, session.as_of)}

        def run_query(as_of: str | None) -> Answer:
            return first_results.pop(as_of, None) or session.workspace.sparql(query, filter, as_of)

        return query, run_query

    help_text = Document().add_paragraph((_EXAMPLE_QUERY, "accent")).add_blank_line()
    scope_label = (
        f"the entries that match the Timeline's filter {filter}" if filter else "every entry"
    )
    help_text.add_paragraph((f"Queries {scope_label}, up to the time on the slider.", "muted"))
    pane.app.push_screen(
        PromptDialog(
            "SPARQL",
            help_text,
            prepare_query,
            lambda prepared: pane.app.push_screen(QueryResultsDialog(pane.session, *prepared)),
        )
    )


def iter_query_commands(pane: Pane) -> Iterator[Choice]:
    yield Choice("SPARQL: query the graph", partial(_open_sparql_prompt, pane))
    for question in load_questions().values():
        yield Choice(
            f"Question {question.name}: {question.asks}",
            partial(_open_question, question, pane),
        )
