"""The `schema` commands: check, set and export memory schemas."""

from typing import Annotated

from typer import Option, Typer

from attestory.errors import AttestoryError
from attestory.inputs import SetSchema, read_schema
from attestory.results import Breakage
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, read_command

schema = Typer()

_MAX_PRINTED_BREAKAGES = 50


@schema.command()
@command
def check(session: Session, file: options.File) -> None:
    """Check a schema and its vocabularies, and write nothing. It needs no workspace."""
    files = read_schema(file)
    parsed = files.schema
    term_count = sum(len(vocabulary.terms) for vocabulary in parsed.vocabularies.values())
    session.print_result(
        {"name": parsed.name, "fingerprint": files.fingerprint, "schema": parsed},
        output.format_state("passed", parsed.name),
        f"is a valid schema. Kinds: {', '.join(parsed.kinds)}. Terms: {term_count:,}.",
        f"Fingerprint: {files.fingerprint}",
    )


@schema.command("set")
@command
def set_schema(
    session: Session,
    file: options.File,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what it would break.")] = False,
) -> None:
    """Put a schema in force. Beliefs that violate it are listed and left unchanged."""
    files, workspace = read_schema(file), session.workspace
    workspace.rehearse(SetSchema(files))
    breakages = workspace.breakages(files)
    result = {"name": files.schema.name, "fingerprint": files.fingerprint, "breaks": breakages}
    if not session.json:
        _print_breakages(breakages)
    if dry_run:
        return session.print_result(
            result, f"It would break {len(breakages):,} beliefs. Nothing was written."
        )
    if breakages and not (
        session.json or output.prompt_confirmation("Set it, and leave these unchanged?")
    ):
        raise AttestoryError("nothing was written")
    return session.print_recorded(workspace.set_schema(files), **result)


def _print_breakages(breakages: list[Breakage]) -> None:
    if breakages:
        output.print_line(
            output.format_state("stale", f"Beliefs that violate this schema: {len(breakages):,}")
        )
        output.print_rows(
            (b.id, b.tenant, output.format_free_text(b.problem))
            for b in breakages[:_MAX_PRINTED_BREAKAGES]
        )
    if len(breakages) > _MAX_PRINTED_BREAKAGES:
        output.print_line(
            f"… and {len(breakages) - _MAX_PRINTED_BREAKAGES:,} more, which --json lists."
        )


@schema.command()
@read_command
def export(
    session: Session,
    directory_name: options.Directory,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Only this schema.")] = None,
) -> None:
    """Write the ledger's copy of each schema and vocabulary, overwriting existing files."""
    for path in session.workspace.export_schemas(directory_name, name, session.as_of):
        session.print_result({"path": str(path)}, "wrote", path)
