"""Whether a workspace is a node: a marker file in it, and a database address in its key store.

Either one prevents local writes, so neither a copied directory nor a lost address can fork the
ledger.
"""

import secrets
from pathlib import Path

from attestory.errors import Unavailable
from attestory.ledger.evidence import LEDGER_ID_PREFIX_LENGTH
from attestory.paths import fsync_path, get_key_store_directory, write_private_file

MARKER_FILE = "replica"
_MARKER_CONTENT = b"This is a replica of a log in PostgreSQL. See `attestory storage show`.\n"


class NodeMembership:
    """Keyed by `ledger_id` as well as the path, because another ledger may later use the path."""

    def __init__(self, workspace: Path, ledger_id: str) -> None:
        self._marker_path = workspace / MARKER_FILE
        self._address_path = (
            get_key_store_directory(workspace) / f"database.{ledger_id[:LEDGER_ID_PREFIX_LENGTH]}"
        )
        self._node_id_path = get_key_store_directory(workspace) / "node"

    @property
    def is_node(self) -> bool:
        return self._marker_path.exists() or self._address_path.exists()

    def read_address(self) -> str:
        try:
            return self._address_path.read_text("utf-8")
        except OSError, UnicodeError:
            raise Unavailable(
                "this is a replica of a log in PostgreSQL, and this machine has no address for "
                "it; see `attestory storage --help`"
            ) from None

    def load_node_id(self) -> str:
        """Return the id that distinguishes this workspace from others with the same ledger.

        It is created on first use.
        """
        if not self._node_id_path.exists():
            write_private_file(self._node_id_path, secrets.token_hex(16).encode())
        return self._node_id_path.read_text("utf-8")

    def register_node(self, address: str) -> None:
        write_private_file(self._address_path, address.encode())
        write_private_file(self._marker_path, _MARKER_CONTENT)

    def unregister_node(self) -> None:
        for path in (self._marker_path, self._address_path):
            if path.exists():
                path.unlink()
                fsync_path(path.parent)
