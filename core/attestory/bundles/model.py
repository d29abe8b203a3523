"""The data types and size limits of an evidence bundle."""

from msgspec import Struct

BUNDLE_FORMAT = 1
"""It also fixes every byte of the report and the table. New wording needs a new format and its own
renderer, beside the one that verifies stored bundles."""
MAX_MATCHES = 50_000
MAX_BYTES = 256 * 2**20

PROVES = (
    "Each entry here is in the ledger, at its position, exactly as the ledger's key signed it, "
    "and each statement carries the signature of the key that it names."
)
DOES_NOT_PROVE = (
    "It does not prove that none were left out: other matches, or a revocation, may exist.",
    "It does not prove that the verdicts were right: that takes `attestory replay` on an export.",
    "The filter and the moment are its maker's word, and an outcome is the agent's word.",
)


class Manifest(Struct, frozen=True):
    """Unsigned metadata from the bundle's creator."""

    format: int
    version: str
    """The Attestory version that rendered the report."""
    filter: str
    through: int
    """The last entry that the filter was run on."""
    matches: list[int]
    extends: dict[int, list[bytes]] = {}
    """For the sizes of some earlier checkpoints, the consistency proof to this checkpoint."""
    iso4217: bool = False
    """Whether the report takes currency exponents from ISO 4217, or from a shorter list."""


class Inclusion(Struct, frozen=True, gc=False):
    seq: int
    hashes: list[bytes]


class Bundle(Struct, frozen=True):
    manifest: Manifest
    note: str
    log_key: str
    lines: list[bytes]
    proofs: list[Inclusion]
    """One for each line, in the order of the ledger."""
