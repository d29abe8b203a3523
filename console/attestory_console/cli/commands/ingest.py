"""The `ingest` command: plan a file of proposed facts, and apply it."""

from collections.abc import Container, Iterable
from typing import Annotated

from typer import Option

from attestory.inputs import DEFAULT_TENANT, read_batch
from attestory.results import Change, ItemResult, Plan
from attestory_console.cli import options, output
from attestory_console.cli.commands.actions import EXIT_DENIED, EXIT_HELD
from attestory_console.cli.session import Session, command, has_token
from attestory_console.cli.tenant_warnings import warn_unused_tenants
from attestory_console.render.escaping import stringify_value


@command
def ingest(
    session: Session,
    file: options.File,
    apply: Annotated[bool, Option("--apply", help="Apply the plan, in one commit.")] = False,
    tenant: options.MemoryTenant = None,
) -> int:
    """Check each item of a file, and print diffs. Nothing is recorded without --apply.

    Where ATTESTORY_TOKEN is set, that agent is the writer. It exits 3 if any item is blocked, else
    6 if any is held.
    """
    batch = read_batch(file)
    plan = session.workspace.ingest(batch, apply=apply, tenant=tenant)
    if session.json:
        output.print_json_lines(plan.items)
    else:
        _print_plan(plan)
    warn_if_tenant_unused(session, tenant)
    return get_ingest_exit_code(plan.counts)


def warn_if_tenant_unused(session: Session, tenant: str | None) -> None:
    if not has_token():
        warn_unused_tenants(session, [tenant or DEFAULT_TENANT], "Choose one with --tenant.")


def get_ingest_exit_code(actions: Container[str]) -> int:
    return EXIT_DENIED if "blocked" in actions else EXIT_HELD if "held" in actions else 0


def _print_plan(plan: Plan) -> None:
    output.print_rows(row for item in plan.items for row in _iter_rows(item))
    counts = ", ".join(f"{count:,} {action}" for action, count in plan.counts.items())
    output.print_line()
    if plan.seq is None:
        effective_actions = plan.counts.keys() - {"blocked", "unchanged"}
        effect = "--apply writes it" if effective_actions else "nothing would be written"
        output.print_line(f"{counts}. Dry run: {effect}.")
        return
    output.print_line(output.format_seq(plan.seq), f"applied: {counts}.")
    if "held" in plan.counts:
        output.print_line("`attestory queue` lists the held items.")
    if plan.contradictions:
        output.print_line(
            f"New contradictions: {plan.contradictions:,}; see `attestory contradictions`."
        )


def _iter_rows(item: ItemResult) -> Iterable[tuple[object, object]]:
    hold = output.Styled(f"(hold {item.hold})" if item.hold else "", "dim")
    yield output.format_state(item.action), [output.Styled(item.id, "bold"), hold]
    for finding in item.findings:
        yield "", [output.Styled(f"{finding.check}:", "dim"), finding.message]
    yield from (("", line) for line in _format_changes(item.changes))


def _format_changes(changes: Iterable[Change]) -> Iterable[output.Styled]:
    for change in changes:
        for sign, value, colour in (("-", change.old, "red"), ("+", change.new, "green")):
            if value is not None:
                yield output.Styled(
                    f"{sign} {change.field}: {stringify_value(value)}",
                    colour,
                    output.MAX_FREE_TEXT_LENGTH * 2,
                )
