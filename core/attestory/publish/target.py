"""The protocol that publish targets implement, with their address and progress types."""

import os
import re
from typing import Literal, Protocol

from msgspec import Struct

from attestory.errors import BadInput
from attestory.ledger.entry import Line
from attestory.urls import parse_url

TargetKind = Literal["sparql", "neo4j", "parquet"]

_USERINFO_PATTERN = re.compile(r"://[^/?#]*@")
_BOLT_URL_PATTERN = re.compile(
    r"(bolt|neo4j)(\+\w+)?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?([/?]\S*)?"
)


class TargetAddress(Struct, frozen=True, omit_defaults=True):
    """The location of a target. It contains no password, so it can be stored and displayed."""

    kind: TargetKind
    place: str
    detail: str | None = None
    """A SPARQL store's query URL, or a Neo4j database's name."""

    def __post_init__(self) -> None:
        if self.kind == "parquet":
            return
        if _USERINFO_PATTERN.search(f"{self.place} {self.detail}"):
            raise BadInput("put the user and password in ATTESTORY_PUBLISH_AUTH, not in the URL")
        if self.kind == "sparql":
            parse_url(self.place)
            parse_url(self.detail or self.place)
        elif not _BOLT_URL_PATTERN.fullmatch(self.place):
            raise BadInput("write a URL such as bolt://localhost:7687")


class ProgressMark(Struct, frozen=True):
    """A target's progress. It is stored in the target, so any machine can resume publishing."""

    size: int
    leaf: str
    """The hash of the last entry, which distinguishes a ledger from a fork of it."""


class Target(Protocol):
    BATCH_SIZE: int
    """The approximate number of entries per `write` call."""

    def read_mark(self) -> ProgressMark | None: ...

    def write(self, lines: list[Line], mark: ProgressMark) -> None:
        """Write `lines`, and then `mark`. Writing the same entries again is idempotent."""

    def close(self) -> None: ...


def get_credentials() -> tuple[str, str] | None:
    user, _, password = os.environ.get("ATTESTORY_PUBLISH_AUTH", "").partition(":")
    return (user, password) if user else None
