"""A self-contained inclusion proof: c2sp.org/tlog-proof@v1, with the entry in its `extra` line."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress

from msgspec import Struct

from attestory.errors import BadInput
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.merkle_tree import check_inclusion, hash_leaf

HEADER = "c2sp.org/tlog-proof@v1"
_PROOF_PATTERN = re.compile(
    re.escape(HEADER) + r"\nextra (\S*)\nindex (0|[1-9][0-9]{0,19})\n((?:\S+\n)*)\n(.*)", re.DOTALL
)


class Proof(Struct, frozen=True):
    line: bytes
    index: int
    hashes: list[bytes]
    note: str

    def __str__(self) -> str:
        path = "".join(f"{b64encode(sibling).decode()}\n" for sibling in self.hashes)
        extra = b64encode(self.line).decode()
        return f"{HEADER}\nextra {extra}\nindex {self.index}\n{path}\n{self.note}"

    @classmethod
    def parse(cls, text: str) -> Proof:
        with suppress(ValueError):
            if match := _PROOF_PATTERN.fullmatch(text):
                line, *hashes = (
                    b64decode(encoded, validate=True) for encoded in (match[1], *match[3].split())
                )
                return cls(line, int(match[2]), hashes, match[4])
        raise BadInput(f"not a {HEADER} file with an extra line")

    def verify_inclusion(self, key: LogKey) -> Checkpoint:
        checkpoint = Checkpoint.parse_verified(self.note, key)
        leaf = hash_leaf(self.line)
        check_inclusion(leaf, self.index, checkpoint.size, checkpoint.root, self.hashes)
        return checkpoint
