"""The `recall` command, and the options that select a belief."""

from functools import partial
from typing import Annotated

from typer import Option

from attestory.errors import BadInput
from attestory.inputs import MAX_PAGE_SIZE
from attestory.results import Belief
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, read_command

ValidAt = Annotated[
    str | None, Option("--valid-at", metavar="WHEN", help="Valid time, such as 2026-03-01.")
]
Tenant = Annotated[str | None, Option("--tenant", metavar="TENANT", help="Filter by tenant.")]
Scope = Annotated[str | None, Option("--scope", metavar="SCOPE", help="Filter by scope.")]


@read_command
def recall(
    session: Session,
    words: options.SearchWords = None,
    kind: Annotated[str | None, Option("--kind", metavar="KIND")] = None,
    fields: Annotated[
        list[str] | None, Option("--field", metavar="NAME=VALUE", help="Repeatable.")
    ] = None,
    valid_at: ValidAt = None,
    tenant: Tenant = None,
    scope: Scope = None,
    limit: Annotated[int, Option(min=0, metavar="N", help="Maximum results; 0 for all.")] = 50,
) -> None:
    """Search current beliefs by kind, field and text, newest first."""
    if malformed := [pair for pair in fields or () if "=" not in pair]:
        raise BadInput(f"--field {malformed[0]}: write NAME=VALUE")
    values = dict(pair.split("=", 1) for pair in fields or ())
    if len(values) < len(fields or ()):
        raise BadInput("give each --field once")
    search = partial(session.workspace.recall, " ".join(words or ()), kind, values)
    first_page = search(session.as_of, valid_at, tenant, scope, 0, limit or MAX_PAGE_SIZE)
    beliefs, result_count = first_page.beliefs, min(limit or first_page.total, first_page.total)
    for offset in range(MAX_PAGE_SIZE, result_count, MAX_PAGE_SIZE):
        snapshot = f"@{first_page.moment.seq}"
        beliefs += search(snapshot, valid_at, tenant, scope, offset, result_count - offset).beliefs
    if session.json:
        output.print_json_lines(beliefs)
    else:
        _print_beliefs(beliefs)
    if result_count < first_page.total:
        output.print_note(
            f"These are the newest {result_count:,} of {first_page.total:,}; --limit 0 gives all."
        )


def _print_beliefs(beliefs: list[Belief]) -> None:
    has_multiple_scopes = len({belief.node[:2] for belief in beliefs}) > 1
    rows = (
        (
            b.id,
            [*b.node[:2]] if has_multiple_scopes else None,
            b.revision,
            b.source_class,
            b.valid_until and f"{b.valid_until:%F}",
            output.format_state("contradicted") if b.contradicted else None,
            output.format_free_text(b.claim),
        )
        for b in beliefs
    )
    output.print_table(
        ("id", "in", "rev", "class", "until", "state", "claim"), rows, "No belief matches."
    )
