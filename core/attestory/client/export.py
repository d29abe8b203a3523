"""Export a ledger through its operations, from a local or remote server."""

from collections.abc import Callable, Iterator
from pathlib import Path

from attestory.errors import Unavailable
from attestory.operations import ledger
from attestory.operations.registry import Caller
from attestory.storage.export import write_export


def export_ledger(
    caller: Caller, output_directory: Path, on_progress: Callable[[int], None] | None = None
) -> ledger.Manifest:
    """Write the export. A corrupt ledger is written unchanged and marked; see the result's
    `damage`.
    """
    manifest = caller.call(ledger.get_manifest)

    def iter_chunks() -> Iterator[str]:
        exported_count = 0
        while exported_count < manifest.size:
            lines = caller.call(ledger.read_lines, exported_count, manifest.size)
            if lines.next <= exported_count:
                raise Unavailable("the ledger was truncated during the export; run `verify`")
            exported_count = lines.next
            yield lines.text
            if on_progress:
                on_progress(exported_count)
        if not manifest.damage and caller.call(ledger.get_status).trust == "invalidated":
            raise Unavailable("the ledger was invalidated during the export; export it again")

    log_key = manifest.log_key or ""
    write_export(
        output_directory, iter_chunks(), manifest.note, log_key, manifest.landmarks, manifest.damage
    )
    return manifest
