"""The `drill` command: test tamper detection on scratch copies of the ledger."""

from attestory_console.cli import output
from attestory_console.cli.session import Session, command

_DISPLAY_STATES = {"caught": "passed", "missed": "failed", "skipped": ""}


@command
def drill(session: Session) -> int:
    """Apply each kind of tampering to a scratch copy of the ledger, and show what detects it.

    The workspace and its key are never modified. The exit code is 1 if any is missed.
    """
    session.wait_for_verification()
    with output.show_progress("Tampering with scratch copies"):
        trials = list(session.workspace.drill())
    results = [trial.result for trial in trials]
    if session.json:
        output.print_json_lines(trials)
    else:
        rows = (
            (
                output.format_state(_DISPLAY_STATES[trial.result], trial.result),
                trial.tampering,
                None if trial.seq is None else f"#{trial.seq}",
                trial.by,
                trial.finding,
            )
            for trial in trials
        )
        output.print_table(("result", "tampering", "entry", "by", "finding"), rows, "")
        caught_count, trial_count = results.count("caught"), len(results) - results.count("skipped")
        output.print_line()
        output.print_line(
            f"Caught {caught_count} of {trial_count}. The workspace was not modified."
        )
    return int("missed" in results)
