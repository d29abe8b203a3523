"""The `extract` command: propose facts from documents, using a model."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from msgspec.structs import asdict
from typer import Argument, Option

from attestory.errors import BadInput, Unavailable
from attestory.inputs import DEFAULT_TIMEOUT_SECONDS, EVIDENCE, ExtractionOptions
from attestory.results import Extraction, ExtractionResult
from attestory_console.cli import model_options, options, output
from attestory_console.cli.commands.ingest import get_ingest_exit_code, warn_if_tenant_unused
from attestory_console.cli.session import Session, command

_SKIP_REASONS = {
    "unchanged": "unchanged since it was read",
    "needs_model": "not read: it needs --model",
}


@command
def extract(
    session: Session,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH", help="Text or Markdown, directories, or an OpenClaw workspace."),
    ] = None,
    model: model_options.Name = None,
    base_url: model_options.BaseUrl = None,
    apply: Annotated[bool, Option("--apply", help="Apply it, one commit per document.")] = False,
    review: Annotated[bool, Option("--review", help="Hold every new relation and claim.")] = False,
    arbitrate: Annotated[
        bool, Option("--arbitrate", help="Have the model resolve possible duplicates.")
    ] = False,
    again: Annotated[bool, Option("--again", help="Reprocess unchanged documents.")] = False,
    jobs: Annotated[int, Option("--jobs", metavar="N", min=1, max=64, help="Parallel calls.")] = 4,
    timeout: model_options.Timeout = DEFAULT_TIMEOUT_SECONDS,
    tenant: options.MemoryTenant = None,
    set_schema: Annotated[
        bool, Option("--set-schema", help="As an owner, first set the general-purpose schema.")
    ] = False,
) -> int:
    """Propose the entities and relations stated in documents. Only --apply writes them.

    It exits 1 if a call to the model failed, else 2 if a document could not be read, else 3 if any
    item is blocked, else 6 if any is held.
    """
    if not paths and not set_schema:
        raise BadInput("PATH is missing; specify the files or directories to read")
    selected_model = model_options.create_model(model, base_url, timeout)
    if set_schema and any(f.schema.name == "general" for f in session.workspace.schemas()):
        output.print_note("The schema general is already in force, and is unchanged.")
    elif set_schema:
        session.print_recorded(session.workspace.set_general_schema())
    if not paths:
        return 0
    extraction_options = ExtractionOptions(
        apply=apply, tenant=tenant, review=review, arbitrate=arbitrate, again=again, jobs=jobs
    )
    extraction = Extraction(session.workspace, paths, selected_model, extraction_options)
    if apply and extraction.call_count:
        session.unlock_key()
    results: list[ExtractionResult] = []
    try:
        with output.show_progress(
            "Reading passages", extraction.call_count, hidden=not extraction.call_count
        ) as advance:
            for result in extraction.iter_results(advance):
                results.append(result)
    finally:  # print applied results even if the run ends early
        for result in results:
            (_print_json if session.json else _print_result)(result)
    states = Counter(result.state for result in results)
    actions = Counter(item.action for result in results for _, item in result.items)
    if not session.json:
        counts = ", ".join(f"{count:,} {action}" for action, count in actions.items())
        conclusion = "Applied." if apply else "Dry run: --apply writes it, with no new calls."
        output.print_line(f"{counts}. {conclusion}" if actions else "Nothing new.")
        if apply and actions["held"]:
            output.print_line("`attestory queue` lists the held items.")
    warn_if_tenant_unused(session, tenant)
    if states["incomplete"]:
        raise Unavailable(f"{states['incomplete']:,} not read in full; run again to resume")
    if states["needs_model"]:
        raise BadInput("name a model to read documents: --model anthropic:NAME or ollama:NAME")
    if states["unreadable"]:
        raise BadInput(f"{states['unreadable']:,} could not be read")
    return get_ingest_exit_code(actions)


def _print_json(result: ExtractionResult) -> None:
    document_field = {"document": result.document}
    items = [document_field | asdict(item) for _, item in result.items]
    output.print_json_lines(
        [*items, document_field | {"state": result.state, "problems": result.problems}]
    )


def _print_result(result: ExtractionResult) -> None:
    state = "" if result.state == "read" else _SKIP_REASONS.get(result.state, result.state)
    output.print_line(output.Styled(result.document, "bold"), output.Styled(state, "dim"))
    output.print_rows(_iter_rows(result))


def _iter_rows(result: ExtractionResult) -> Iterator[tuple[object, object, object]]:
    yield from (("", output.Styled("!", "red"), problem) for problem in result.problems)
    for label, item in result.items:
        is_added = item.action == "create" and item.id.startswith(f"{EVIDENCE}:")
        hold = output.Styled(f"(hold {item.hold})" if item.hold else "", "dim")
        yield "", output.format_state(item.action), [output.Styled(label, "dim" * is_added), hold]
        for finding in item.findings:
            yield "", "", [output.Styled(f"{finding.check}:", "dim"), finding.message]
