"""The `gaps` commands: rank vocabulary gaps, and promote, map or decline one."""

from typing import Annotated

from msgspec.structs import asdict
from typer import Argument, Option, Typer

from attestory.errors import AttestoryError
from attestory.inputs import DEFAULT_MIN_SCOPES
from attestory.results import GapRow
from attestory_console.cli import options, output
from attestory_console.cli.groups import DefaultListGroup
from attestory_console.cli.session import Session, command, read_command
lazy from attestory_console.render.details.gap import describe_gap, describe_promotion
lazy from attestory_console.render.layout import PrintedDocument

gaps = Typer(cls=DefaultListGroup)

Slug = Annotated[str, Argument(metavar="SLUG")]
Term = Annotated[str, Option("--term", metavar="TERM")]
Vocabulary = Annotated[
    str | None, Option("--vocabulary", metavar="NAME", help="Required if SLUG is ambiguous.")
]


@gaps.command("list")
@read_command
def list_gaps(
    session: Session,
    floor: Annotated[
        int, Option(min=1, metavar="N", help="Minimum scopes for promotion.")
    ] = DEFAULT_MIN_SCOPES,
) -> None:
    """Rank gaps by the number of independent scopes with applied observations. The default."""
    _print_gaps(session, session.workspace.gaps(floor, session.as_of).rows)


@gaps.command()
@read_command
def known(session: Session) -> None:
    """List the open gaps, for a writer to reuse their slugs."""
    _print_gaps(session, session.workspace.known_gaps(session.as_of).rows)


def _print_gaps(session: Session, rows: list[GapRow]) -> None:
    if session.json:
        return output.print_json_lines(rows)
    headings = ("slug", "scopes", "applied", "held", "state", "term", "vocabulary")
    cells = (
        (r.slug, r.scopes, r.observations, r.held, _format_gap_state(r), r.term, r.gap.vocabulary)
        for r in rows
    )
    output.print_table(headings, cells, "There are no gaps.")
    if any(row.held and row.state == "open" and not row.promotable for row in rows):
        output.print_note("A held observation counts once it is approved; see `attestory queue`.")
    return None


def _format_gap_state(row: GapRow) -> output.Styled:
    return output.format_state("promotable" if row.promotable else row.state)


@gaps.command()
@read_command
def show(session: Session, slug: Slug, vocabulary: Vocabulary = None) -> None:
    """Show a gap's observations, and the nearest terms."""
    detail = session.workspace.gap(slug, vocabulary, session.as_of)
    row = detail.row
    if session.json:
        return output.print_json_lines([asdict(row) | asdict(detail)])
    return output.print_document(describe_gap(detail, PrintedDocument()))


@gaps.command()
@command
def promote(
    session: Session,
    slug: Slug,
    term: Term,
    category: Annotated[
        str | None, Option(metavar="NAME", help="An existing or new category.")
    ] = None,
    definition: Annotated[str | None, Option(metavar="TEXT")] = None,
    vocabulary: Vocabulary = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the preview.")] = False,
) -> None:
    """Promote a gap to a term, in a new version of its vocabulary. It shows a preview first."""
    workspace = session.workspace
    preview = workspace.promotion(slug, term, category, definition, vocabulary)
    workspace.rehearse(preview.act)
    result = {
        "slug": slug,
        "term": term,
        "version": preview.act.vocabulary.version,
        "diff": preview.diff,
        "items": preview.items,
        "stale_holds": preview.stale_holds,
        "nearest": preview.detail.nearest,
    }
    if not session.json:
        output.print_document(describe_promotion(preview, PrintedDocument()).add_blank_line())
    if dry_run:
        return session.print_result(result, "Nothing was written.")
    if not (session.json or output.prompt_confirmation("Sign this?")):
        raise AttestoryError("nothing was written")
    return session.print_recorded(workspace.promote(preview), **result)


@gaps.command("map")
@command
def map_gap(session: Session, slug: Slug, term: Term, vocabulary: Vocabulary = None) -> None:
    """Map a gap to an existing term. Its beliefs, and later items that name it, get that term."""
    session.print_recorded(session.workspace.map_gap(slug, term, vocabulary))


@gaps.command()
@command
def decline(
    session: Session, slug: Slug, reason: options.Reason, vocabulary: Vocabulary = None
) -> None:
    """Remove a gap from the known list. Its beliefs remain, with no term."""
    session.print_recorded(session.workspace.decline_gap(slug, reason, vocabulary))
