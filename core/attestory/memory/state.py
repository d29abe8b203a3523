"""The memory state folded from the ledger: schemas, revisions, aliases, contradictions and gaps."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from attestory.authority.history import History, SeqIndex
from attestory.memory.batch import to_text
from attestory.memory.schema import Kind, Schema, SchemaFiles
from attestory.review.holds import Hold, ReviewState

SourceClass = Literal["PROPOSED", "DERIVED", "AUTHORITATIVE"]
WriteAction = Literal["create", "create_unmapped", "supersede", "retract"]
SOURCE_CLASSES: tuple[SourceClass, ...] = ("PROPOSED", "DERIVED", "AUTHORITATIVE")
Partition = tuple[str, str, str]
"""A (tenant, scope, kind) triple. Node keys are unique within a partition."""


class Node(NamedTuple):
    """A node's identity. Its scope is empty unless the schema's identity is scoped."""

    tenant: str
    scope: str
    kind: str
    key: str

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.key}"

    @property
    def partition(self) -> Partition:
        return self[:3]

    def make_sibling(self, kind: str, key: str) -> Node:
        return Node(self.tenant, self.scope, kind, key)


class Writer(Struct, frozen=True, omit_defaults=True, gc=False):
    """The writer, as identified by the credential or signature and never by the ingest file."""

    name: str
    is_agent: bool = False


class Gap(Struct, frozen=True, gc=False):
    schema: str
    vocabulary: str
    slug: str


class Content(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """The fields of a revision and their provenance."""

    fields: dict[str, Any]
    writer: Writer
    source: str
    date: datetime
    scope: str = ""
    """The scope in which the observation was made."""
    source_class: SourceClass
    valid_from: datetime | None = None
    """If None, the belief is valid from `date`."""
    valid_until: datetime | None = None
    protected_by: Writer | None = None
    unmapped: bool = False
    gap: Gap | None = None
    gap_reason: str | None = None
    contradicts: tuple[str, ...] = ()
    retracted: bool = False

    @property
    def effective_from(self) -> datetime:
        return self.valid_from or self.date

    def has_ended(self, as_of: datetime) -> bool:
        return self.valid_until is not None and self.valid_until <= as_of


class Revision(Struct, frozen=True, gc=False):
    node: Node
    number: int
    action: WriteAction
    seq: int
    at: datetime
    content: Content
    hold: int | None
    _text: str = ""

    @property
    def text(self) -> str:
        """The field values as one case-folded string, cached at the first search."""
        if not self._text:
            force_setattr(self, "_text", _join_values(self.content.fields.values()).casefold())
        return self._text


class ActiveSchema(Struct, frozen=True):
    files: SchemaFiles
    fingerprint: str
    seq: int

    @property
    def schema(self) -> Schema:
        return self.files.schema


class Contradiction(Struct, frozen=True):
    id: int
    """The `seq` of the entry that recorded the contradiction."""
    nodes: tuple[Node, Node]
    revisions: tuple[int, int]
    claims: tuple[str, str]
    detector: str
    detail: str
    at: datetime
    resolution: str | None = None
    resolved_by: int | None = None
    dismissed: bool = False

    def get_other_index(self, node: Node) -> int:
        return int(self.nodes[0] == node)


class Alias(Struct, frozen=True):
    node: Node
    target: Node
    hold: int
    by: str
    seq: int


class GapVerdict(Struct, frozen=True):
    state: Literal["promoted", "mapped", "declined"]
    term: str | None
    by: str
    seq: int


class BeliefObserver(Protocol):
    """Derived data that the fold keeps up to date. `MemoryIndexes` implements it."""

    def replace_belief(self, old: Revision | None, new: Revision) -> None: ...

    def invalidate_kinds(self, kinds: set[str]) -> None: ...


class MemoryState(ReviewState):
    def __init__(self) -> None:
        super().__init__()
        self.schemas = History[str, ActiveSchema]()
        self.kind_schemas = History[str, str]()
        self.revisions = History[Node, Revision]()
        self.aliases = History[Node, Alias]()
        self.contradictions = History[int, Contradiction]()
        self.gap_verdicts = History[Gap, GapVerdict]()
        # These indexes list candidates; the histories are authoritative.
        self.partitions = SeqIndex[Partition, Node]()
        self.referrers = SeqIndex[Node, Node]()
        self.node_contradictions = SeqIndex[Node, int]()
        self.gap_nodes = SeqIndex[Gap, Node]()
        self.gap_holds = SeqIndex[Gap, int]()
        self.node_holds = SeqIndex[Node, int]()
        self.waiting_holds = SeqIndex[Node, int]()
        # A snapshot lacks the rest.
        self.ingests: dict[tuple[str, str], tuple[int, datetime]] = {}
        """For an agent and a batch's digest, the `seq` and time of the latest such ingest."""
        self.indexes: BeliefObserver | None = None
        """None until the first plan."""

    def find_schema(self, kind: str) -> ActiveSchema | None:
        active_schema = self.schemas.get(self.kind_schemas.get(kind) or "")
        return active_schema if active_schema and kind in active_schema.schema.kinds else None

    def get_kind(self, name: str) -> Kind:
        active_schema = self.find_schema(name)
        return active_schema.schema.kinds[name] if active_schema else _UNKNOWN_KIND

    def list_kind_names(self) -> list[str]:
        return [
            name for active_schema in self.schemas.values() for name in active_schema.schema.kinds
        ]

    def get_belief(self, node: Node) -> Revision | None:
        """Return the current revision of `node`, or None if it is absent or retracted."""
        revision = self.revisions.get(node)
        return None if revision is None or revision.content.retracted else revision

    def resolve_alias(self, node: Node) -> Node:
        alias = self.aliases.get(node)
        return alias.target if alias else node

    def iter_references(self, node: Node, fields: dict[str, Any]) -> Iterator[tuple[str, Node]]:
        """Yield each reference field in `fields` with its target. Aliases are not resolved."""
        for field, kind in self.get_kind(node.kind).refs.items():
            for key in to_list(fields.get(field)):
                yield field, node.make_sibling(kind, to_text(key))

    def index_references(self, revision: Revision, seq: int) -> None:
        """Index `revision` as a referrer of each node it references, and of each alias's target."""
        for _, target in self.iter_references(revision.node, revision.content.fields):
            self.referrers.add(target, seq, revision.node)
            if alias := self.aliases.get(target):
                self.referrers.add(alias.target, seq, revision.node)

    def refers_to(self, belief: Revision, node: Node) -> bool:
        references = self.iter_references(belief.node, belief.content.fields)
        return any(self.resolve_alias(target) == node for _, target in references)

    def iter_referrers(self, node: Node) -> Iterator[Revision]:
        beliefs = map(self.get_belief, self.referrers.get(node, ()))
        return (belief for belief in beliefs if belief and self.refers_to(belief, node))

    def iter_pending_holds(self, hold_ids: Iterable[int]) -> Iterator[Hold]:
        """Yield the holds among `hold_ids` that are not used, closed or rejected."""
        for hold in map(self.holds.get, hold_ids):
            if hold and hold.used_by is None and not hold.closed and not hold.rejection:
                yield hold

    def get_claim_text(self, node: Node, content: Content) -> str:
        return to_text(content.fields.get(self.get_kind(node.kind).claim_field))

    def resolve_contradiction(
        self, contradiction_id: int, seq: int, resolution: str, *, dismissed: bool = False
    ) -> None:
        if current := self.contradictions.get(contradiction_id):
            resolved = replace(current, resolution=resolution, resolved_by=seq, dismissed=dismissed)
            self.contradictions.set(contradiction_id, seq, resolved)

    def list_contradictions(self, node: Node) -> list[Contradiction]:
        contradictions = map(self.contradictions.get, self.node_contradictions.get(node, ()))
        return [contradiction for contradiction in contradictions if contradiction]


_UNKNOWN_KIND = Kind()


def _join_values(values: Iterable[Any]) -> str:
    return "\n".join([value if type(value) is str else _flatten_value(value) for value in values])


def _flatten_value(value: Any) -> str:
    if isinstance(value, list):
        return _join_values(value)
    return _join_values(value.values()) if isinstance(value, dict) else to_text(value)


def to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]
