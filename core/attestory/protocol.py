"""HTTP headers, paths and limits of the protocol. The hook uses it, so it has no imports."""

KEY_HEADER = "attestory-key"
"""A person's public key, unauthenticated. Only the local socket reads it."""
SIGN_IN_HEADER = "attestory-sign-in"
VERSION_HEADER = "attestory-version"
PINNED_SIZES_HEADER = "attestory-seen"
"""The sizes of the checkpoints that a client has pinned."""
CHECKPOINT_HEADER = "attestory-checkpoint"
"""In base64: the ledger's key, a line break, and its latest checkpoint."""
PROOFS_HEADER = "attestory-consistency"
"""For each pinned size, the hashes of a consistency proof in base64, separated by commas."""

MAX_BODY_BYTES = 64 * 2**20
MAX_PINNED_CHECKPOINTS = 8
VERSION_MISMATCH_STATUS = 426
HELLO_PATH = "/v1/hello"
ACTIONS_PATH = "/v1/actions"


def get_operation_path(operation: str) -> str:
    return f"/v1/{operation}"
