"""Back up a live workspace, as an export that is verified before it is published."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from attestory.ledger.trust import Report
from attestory.storage.export import EXPORT_FILES
from attestory.storage.output_files import stage_directory
from attestory.verification.verifier import verify_export
from attestory.workspace import Workspace

type ProgressFactory = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]
"""Takes a step's label and total, and yields a callback that takes the completed count."""


def back_up_ledger(
    workspace: Workspace, target: Path, entry_count: int, show_progress: ProgressFactory
) -> Report:
    """Export `workspace` to the new directory `target`, and return the export's report."""
    with stage_directory(target, EXPORT_FILES) as staging:
        with show_progress("Backing up", entry_count) as advance:
            workspace.export(staging, advance)
        with show_progress("Verifying the backup", None) as advance:
            return verify_export(staging, progress=advance)
