"""The `replay` command: re-evaluate past requests from the log."""

from typing import Annotated

from typer import Option

from attestory.errors import Invalidated
from attestory.inputs import join_arguments
from attestory.results import Difference, ReplayChange, Replayed
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, read_command

_DEFAULT_ROW_LIMIT = 20


@read_command
def replay(
    session: Session,
    words: options.FilterWords = None,
    policy: Annotated[
        str | None,
        Option("--policy", metavar="FILE", help="A draft policy to test. Nothing is written."),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help=f"List more than the first {_DEFAULT_ROW_LIMIT} that differ.")
    ] = False,
) -> int:
    """Re-evaluate every past request using only the log, and report any receipt that differs.

    The exit code is then 5. With --policy, list the verdicts that a draft would change.
    """
    session.wait_for_verification()
    with output.show_progress("Replaying"):
        result = session.workspace.replay(
            join_arguments(words or []), policy=policy, as_of=session.as_of
        )
    if session.json:
        output.print_json_lines([result])
    else:
        _print_summary(result)
        _print_differences(result, None if everything else _DEFAULT_ROW_LIMIT)
    return Invalidated.exit_code if result.differing and result.policy is None else 0


def _print_summary(result: Replayed) -> None:
    total = f"{result.decisions:,} verdict{'s' * (result.decisions != 1)}"
    if not result.decisions:
        output.print_line("There is no verdict to replay.")
    elif result.policy is not None:
        reason_count = sum(change.count for change in result.changes if _keeps_verdict(change))
        verdict_count = result.differing - result.unknown - reason_count
        output.print_line(f"{result.policy} would change {verdict_count:,} of {total}.")
        if reason_count:
            output.print_line(
                f"{reason_count:,} more would keep the verdict, with a different reason."
            )
        if result.unknown:
            output.print_line(
                f"Cannot evaluate {result.unknown:,}: the policy reads unlogged data."
            )
        output.print_note(
            "Each is evaluated with the budgets, records and votes recorded at the time."
        )
    elif result.differing:
        message = f"with {result.differing:,} of {total}. Keep an export as evidence."
        output.print_line(output.format_state("invalidated", "The gate disagrees"), message)
    else:
        output.print_line(output.format_state("verified", "The gate agrees"), f"with {total}.")
    if result.assumed:
        output.print_note(
            f"{result.assumed:,} denied an unknown caller, an unreadable body or a late clock. "
            "The log cannot show those, so they are taken as recorded."
        )


def _keeps_verdict(change: ReplayChange | Difference) -> bool:
    return change.recorded == change.replayed


def _format_replayed(change: ReplayChange | Difference) -> object:
    return "same verdict" if _keeps_verdict(change) else output.format_state(change.replayed)


def _explain_difference(difference: Difference) -> str:
    reason = difference.replayed_reason
    if _keeps_verdict(difference) and reason != difference.recorded_reason:
        reason = f"was {difference.recorded_reason}, now {reason}"
    return ": ".join(filter(None, (reason, difference.detail)))


def _print_differences(result: Replayed, limit: int | None) -> None:
    if not result.differing:
        return
    output.print_line()
    summary_rows = (
        (
            f"{change.count:,}",
            output.format_state(change.recorded),
            _format_replayed(change),
            change.reason,
        )
        for change in sorted(result.changes, key=_keeps_verdict)
    )
    output.print_table(("count", "recorded", "replayed", "reason"), summary_rows, "")
    output.print_line()
    visible = sorted(result.differences, key=_keeps_verdict)[:limit]
    rows = (
        (
            f"#{difference.seq}",
            difference.request_id,
            difference.summary,
            output.format_state(difference.recorded),
            _format_replayed(difference),
            output.format_free_text(_explain_difference(difference)),
        )
        for difference in visible
    )
    output.print_table(("entry", "request", "action", "recorded", "replayed", "reason"), rows, "")
    if len(visible) < result.differing:
        hint = "--all lists more" if limit else "a filter such as seq:1000.. finds the rest"
        output.print_note(f"The first {len(visible):,} of {result.differing:,}; {hint}.")
