"""The `graph` commands: export the RDF graph, and enrich it."""

import sys
from pathlib import Path
from typing import IO, Annotated

from typer import Argument, Option, Typer

from attestory.errors import BadInput
from attestory.inputs import DEFAULT_TENANT, RdfFormat, infer_format, stage_file
from attestory_console.cli import output
from attestory_console.cli.commands.queries import Enriched, Filter
from attestory_console.cli.session import Session, command, read_command

graph = Typer()


@graph.command()
@read_command
def export(
    session: Session,
    file: Annotated[str, Argument(metavar="FILE", help="A new file, or - for a pipe.")] = "-",
    format: Annotated[
        RdfFormat | None,
        Option(help="Default: by the file's name (.trig, .nq, .jsonld), else trig."),
    ] = None,
    filter: Filter = "",
    enriched: Enriched = False,
) -> None:
    """Write the graph as TriG, N-Quads or JSON-LD."""

    def write_graph(stream: IO[bytes], graph_format: RdfFormat) -> int:
        with output.show_progress("Projecting entries") as advance:
            return session.workspace.export_graph(
                stream, graph_format, filter, session.as_of, enriched=enriched, progress=advance
            )

    if file == "-":
        if sys.stdout.isatty() or session.json:  # stored text could contain escape codes
            raise BadInput("name a file, such as graph.trig, or pipe the graph without --json")
        write_graph(sys.stdout.buffer, format or "trig")
        return
    path, graph_format = Path(file), format or infer_format(file)
    if path.exists() or not path.parent.is_dir():
        raise BadInput(f"{file}: name a new file in an existing directory")
    # Write atomically: a truncated N-Quads file is indistinguishable from a complete one.
    with stage_file(path) as stream:
        entries = write_graph(stream, graph_format)
    session.print_result(
        {"file": file, "entries": entries}, f"Wrote {entries:,} entries' graphs to {file}"
    )


@graph.command()
@command
def enrich(
    session: Session,
    file: Annotated[str, Argument(metavar="FILE", help="Turtle, TriG, N-Triples or JSON-LD.")],
    tenant: Annotated[
        str, Option(metavar="TENANT", help="The tenant that owns it.")
    ] = DEFAULT_TENANT,
    source: Annotated[
        str | None, Option(metavar="TEXT", help="Its provenance. Default: the file name.")
    ] = None,
) -> None:
    """Log external RDF as PROPOSED. Only --enriched shows it, and no gate reads it."""
    session.print_recorded(session.workspace.enrich(file, tenant, source))
