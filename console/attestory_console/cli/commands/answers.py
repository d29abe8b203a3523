"""The `ask` and `check-claims` commands: answer from memory, and check a report against it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Argument, Option

from attestory.errors import BadInput
from attestory.inputs import DEFAULT_TIMEOUT_SECONDS, read_document
from attestory.results import Edge, Subgraph
from attestory_console.cli import model_options, options, output
from attestory_console.cli.commands.actions import EXIT_DENIED
from attestory_console.cli.output import Styled
from attestory_console.cli.session import Session, read_command

_DISPLAY_STATES = {"supported": "passed", "contradicted": "failed", "unsupported": "failed"}


@read_command
def ask(
    session: Session,
    question: Annotated[str, Argument(metavar="QUESTION", help="Must mention a known entity.")],
    model: model_options.Name = None,
    base_url: model_options.BaseUrl = None,
    hops: Annotated[int, Option("--hops", metavar="N", help="Maximum traversal depth.")] = 2,
    timeout: model_options.Timeout = DEFAULT_TIMEOUT_SECONDS,
    tenant: options.MemoryTenant = None,
) -> None:
    """Answer from the edges around the entities in QUESTION. Without --model, print those edges."""
    selected_model = model_options.create_model(model, base_url, timeout)
    if selected_model is None:
        graph = session.workspace.subgraph(question, hops, session.as_of, tenant)
        if session.json:
            return output.print_json_lines([graph])
        _print_edges(graph.edges)
        return _print_subgraph_limits(graph)
    answer = session.workspace.ask(question, selected_model, hops, session.as_of, tenant)
    if session.json:
        return output.print_json_lines([answer])
    cited = {(e.tenant, e.id): e for statement in answer.statements for e in statement.citations}
    for statement in answer.statements:
        references = (f"[{list(cited).index((e.tenant, e.id)) + 1}]" for e in statement.citations)
        output.print_line(statement.text, Styled("".join(references), "bold"))
    if answer.supported:
        output.print_line()
        _print_edges(list(cited.values()))
    elif answer.subgraph.edges:
        output.print_line("Memory does not support an answer.")
    for statement in answer.withheld:
        output.print_note(Styled("Withheld:", "yellow"), f"a sentence, because {statement.problem}")
    return _print_subgraph_limits(answer.subgraph)


@read_command
def check_claims(
    session: Session,
    file: Annotated[str, Argument(metavar="FILE", help="Text or Markdown; - for standard input.")],
    model: model_options.Name = None,
    base_url: model_options.BaseUrl = None,
    timeout: model_options.Timeout = DEFAULT_TIMEOUT_SECONDS,
    tenant: options.MemoryTenant = None,
) -> int:
    """Check each sentence of a report against memory. Exits 3 unless all are supported."""
    selected_model = model_options.create_model(model, base_url, timeout)
    verdicts = Counter[str]()
    report = read_document(file).text
    for result in session.workspace.check_claims(report, selected_model, session.as_of, tenant):
        verdicts[result.verdict] += 1
        judge = Styled("" if result.judge == "rules" else f"(judged by {result.judge})", "dim")
        badge = output.format_state(_DISPLAY_STATES.get(result.verdict, "open"), result.verdict)
        session.print_result(result, badge, result.statement, judge)
        if not session.json:
            output.print_rows(
                (" ", line) for edge in result.citations for line in _format_edge(edge)
            )
    if not verdicts:
        raise BadInput(f"{file}: it has no statements")
    if not session.json:
        output.print_line(", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items()))
    return EXIT_DENIED * (verdicts.keys() != {"supported"})


def _print_edges(edges: Sequence[Edge]) -> None:
    output.print_rows(
        ("" if index else f"[{number}]", line)
        for number, edge in enumerate(edges, 1)
        for index, line in enumerate(_format_edge(edge, include_tenant=edge.tenant != "default"))
    )


def _format_edge(edge: Edge, *, include_tenant: bool = False) -> Iterator[list[object]]:
    triple = f"{edge.subject} —{'not ' * edge.denied}{edge.predicate}→ {edge.object}"
    origin = (
        f"{edge.source_class} by {edge.writer}, #{edge.seq}{f', {edge.tenant}' * include_tenant}"
    )
    yield [
        Styled(triple if edge.object else f"{edge.subject}: {edge.statement}", "bold"),
        output.format_state(edge.integrity),
        Styled(origin, "dim"),
    ]
    for quote in edge.quotes:
        yield [f"“{' '.join(quote.quote.split())}”", Styled(quote.document, "dim")]
    if not edge.quotes:
        yield [Styled(f"no quote; from {edge.source}", "dim")]
    for conflict in edge.contradictions:
        yield [
            Styled("contradicted by", "yellow"),
            f"{conflict.id}:",
            output.format_free_text(conflict.claim),
        ]


def _print_subgraph_limits(graph: Subgraph) -> None:
    if not graph.seeds:
        output.print_line("Memory does not support an answer: the question names no known entity.")
    elif not graph.edges:
        output.print_line(
            f"Memory does not support an answer: no edge leads from {', '.join(graph.seeds)}."
        )
    if graph.cut_at:
        output.print_note(
            "Traversal was truncated at:", output.format_free_text(", ".join(graph.cut_at))
        )
