"""Write an evidence bundle, and fetch the entries for the tamper drill."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from attestory.client.base import BaseClient
from attestory.errors import Invalidated
from attestory.ledger.trust import Evidence
from attestory.operations import evidence, ledger
from attestory.parsing.input_files import Source
lazy from attestory.bundles.files import check_bundle_directory, write_bundle
lazy from attestory.client.drill import MAX_ENTRIES, Trial, run_drill


class Bundled(NamedTuple):
    folder: Path
    matches: int
    entries: int
    """The count of matching entries plus supporting entries."""


def write_new_bundle(
    client: BaseClient,
    output_directory: Source,
    filter: str,
    as_of: str | None,
    extends: Sequence[Evidence],
) -> Bundled:
    check_bundle_directory(Path(output_directory))
    sizes = tuple(size for source in extends for size in source.latest_sizes)
    bundle = client.call(evidence.create_bundle, filter, as_of, sizes)
    write_bundle(Path(output_directory), bundle)
    return Bundled(Path(output_directory), len(bundle.manifest.matches), len(bundle.lines))


def drill_ledger(client: BaseClient) -> Iterator[Trial]:
    manifest = client.call(ledger.get_manifest)
    if manifest.damage:
        raise Invalidated("the ledger is invalidated; `attestory verify` shows the damage")
    checkpoints = [
        checkpoint for checkpoint in manifest.landmarks if checkpoint.size <= MAX_ENTRIES
    ]
    checkpoints = checkpoints or manifest.landmarks[:1]
    text, line_count = "", 0
    while line_count < checkpoints[-1].size:
        lines = client.call(ledger.read_lines, line_count, checkpoints[-1].size)
        if lines.next <= line_count:
            raise Invalidated("the ledger is truncated; run `attestory verify`")
        text, line_count = text + lines.text, lines.next
    return run_drill(text, checkpoints)
