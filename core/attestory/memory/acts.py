"""Signed memory acts for schemas, proposals, aliases and contradictions."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from attestory.authority.state import APPROVER, OWNER, Person
from attestory.authority.statement import Act
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound
from attestory.ledger.entry import Entry, PendingEntry
from attestory.memory import apply, contradictions
from attestory.memory.batch import Fields, to_text
from attestory.memory.entries import Proposal
from attestory.memory.planner import WRITER_ROLES, refresh_proposal
from attestory.memory.schema import SchemaFiles
from attestory.memory.state import ActiveSchema, Alias, MemoryState, Node, WriteAction
from attestory.review.votes import Vote, check_reason, find_hold

CURATOR_ROLES = (OWNER, APPROVER)


def activate_schema(state: MemoryState, seq: int, files: SchemaFiles) -> None:
    """Make `files` the active version of its schema from entry `seq`.

    A change to comments alone keeps the fingerprint, so it makes no hold stale.
    """
    schema, fingerprint = files.schema, files.fingerprint
    current = state.schemas.get(schema.name)
    activation_seq = current.seq if current and current.fingerprint == fingerprint else seq
    previous_kinds = {
        name: state.get_kind(name) for name in (*state.list_kind_names(), *schema.kinds)
    }
    state.schemas.set(schema.name, seq, ActiveSchema(files, fingerprint, activation_seq))
    for kind in schema.kinds:
        state.kind_schemas.set(kind, seq, schema.name)
    if changed_kinds := {
        name for name, kind in previous_kinds.items() if kind != state.get_kind(name)
    }:
        if state.indexes:
            state.indexes.invalidate_kinds(changed_kinds)
        for revision in state.revisions.values():
            if revision.node.kind in changed_kinds:
                state.index_references(revision, seq)


class SetSchema(Act, frozen=True):
    TYPE = "schema.set"

    files: SchemaFiles

    def get_subject(self) -> str:
        return f"the schema {self.files.schema.name}"

    def check_preconditions(self, state: MemoryState, signer: Person) -> None:
        self.files.validate_text()
        schema = self.files.schema
        for kind in schema.kinds:
            if (other := state.find_schema(kind)) and other.schema.name != schema.name:
                raise Conflict(f"the kind {kind} belongs to the schema {other.schema.name}")
        for _, scope, kind in state.partitions:
            if kind in schema.kinds and bool(scope) != (schema.identity == "scoped"):
                raise Conflict(
                    f"{kind} has beliefs, so its identity cannot become {schema.identity}; "
                    "use a new kind"
                )
        current = state.schemas.get(schema.name)
        if current is None:
            return
        for name, stored in current.schema.vocabularies.items():
            if (provided := schema.vocabularies.get(name)) and provided.is_older_than(stored):
                raise Conflict(
                    f"this copy of the vocabulary {name} is older than the ledger's (version "
                    f"{stored.version}); run `schema export DIR` and make the change there"
                )

    def apply_to_state(self, state: MemoryState, signer: Person, entry: Entry[Any]) -> None:
        activate_schema(state, entry.seq, self.files)

    def format_summary(self) -> str:
        return f"set the schema {self.files.schema.name}"


class ProposeItems(Act, frozen=True):
    """An ingest by a person. It signs the file's digest; an entry for each item follows."""

    TYPE = "memory.propose"
    ROLES = WRITER_ROLES
    HAS_DEDICATED_OPERATION = True

    tenant: str
    source: str
    items: int
    sha256: str

    @classmethod
    def from_batch(cls, tenant: str, batch: Fields, item_count: int, sha256: str) -> ProposeItems:
        return cls(tenant, to_text(batch["source"]), item_count, sha256)

    def get_tenant(self, state: MemoryState) -> str:
        return self.tenant

    def apply_to_state(self, state: MemoryState, signer: Person, entry: Entry[Any]) -> None:
        """Do nothing: the item entries that follow change the state."""

    def format_summary(self) -> str:
        return f"proposed {self.items:,} item{'s' * (self.items != 1)} from {self.source}"


class RecordAlias(Vote, frozen=True, kw_only=True):
    """Record a held key as an alias of an existing node. Nothing is merged; it can be undone."""

    TYPE = "hold.alias"
    APPROVES = True

    target: str
    """The key of the target node, which has the same kind as the held node."""

    def check_preconditions(self, state: Any, signer: Person) -> None:
        super().check_preconditions(state, signer)
        hold = find_hold(state, self.hold, signer)
        node = Proposal.from_hold(hold).node if hold.kind == "memory" else None
        if node is None or state.revisions.get(node):
            raise BadInput("only a held new node can become an alias")
        if not state.get_belief(node.make_sibling(node.kind, self.target)):
            raise NotFound(
                f"there is no {node.kind}:{self.target}; if it is held, approve it first"
            )

    def apply_to_state(self, state: Any, signer: Person, entry: Entry[Any]) -> None:
        super().apply_to_state(state, signer, entry)
        if hold := state.holds.get(self.hold):
            node = Proposal.from_hold(hold).node
            target = node.make_sibling(node.kind, self.target)
            state.aliases.set(node, entry.seq, Alias(node, target, hold.id, signer.name, entry.seq))
            state.holds.set(hold.id, entry.seq, replace(hold, used_by=entry.seq))

    def format_summary(self) -> str:
        return f"made hold {self.hold} an alias of {self.target}: {self.reason}"


class UndoAlias(Act, frozen=True):
    """Remove an alias and create its node as first proposed, so that no reference dangles."""

    TYPE = "alias.undo"
    ROLES = CURATOR_ROLES

    node: Node
    reason: str

    def get_tenant(self, state: MemoryState) -> str:
        return self.node.tenant

    def check_preconditions(self, state: MemoryState, signer: Person) -> None:
        alias = state.aliases.get(self.node)
        hold = state.holds.get(alias.hold) if alias else None
        if hold is None:
            raise NotFound(f"{self.node.id} is not an alias")
        if signer.name == hold.proposer and not hold.is_sole_approver(signer, state):
            raise NotAllowed(f"{signer.name} proposed {self.node.id}, so someone else must undo it")
        check_reason(self.reason)
        for _, target in state.iter_references(self.node, Proposal.from_hold(hold).content.fields):
            if target != self.node and not state.get_belief(state.resolve_alias(target)):
                raise Conflict(
                    f"the node would refer to {target.id}, which does not exist; add that first"
                )

    def apply_to_state(self, state: MemoryState, signer: Person, entry: Entry[Any]) -> None:
        state.aliases.set(self.node, entry.seq, None)
        state.indexes = None  # claims that reference the alias move to another slot

    def build_follow_up_entries(
        self, state: MemoryState, seq: int, now: datetime
    ) -> Iterator[PendingEntry]:
        alias = state.aliases.as_of(seq - 1).get(self.node)
        if alias and (hold := state.holds.get(alias.hold)):
            content = refresh_proposal(state, Proposal.from_hold(hold)).content
            action: WriteAction = "create_unmapped" if content.unmapped else "create"
            yield apply.draft_revision(state, self.node, action, content, seq)
            yield from contradictions.draft_contradictions(state, [self.node])

    def format_summary(self) -> str:
        return f"undid the alias {self.node.id}: {self.reason}"


class DismissContradiction(Act, frozen=True):
    """Dismiss a contradiction as a false positive. It stays recorded and is not raised again."""

    TYPE = "contradiction.dismiss"
    ROLES = CURATOR_ROLES

    contradiction: int
    reason: str

    def get_tenant(self, state: MemoryState) -> str | None:
        contradiction = state.contradictions.get(self.contradiction)
        return contradiction.nodes[0].tenant if contradiction else None

    def authorize_signer(self, state: MemoryState, signer: Person) -> None:
        tenant = self.get_tenant(state)
        if tenant is None or not signer.can_access(tenant):
            raise NotFound(f"there is no contradiction {self.contradiction}")
        signer.require_role(self.ROLES, tenant)

    def check_preconditions(self, state: MemoryState, signer: Person) -> None:
        contradiction = state.contradictions.get(self.contradiction)
        if contradiction and contradiction.resolution:
            raise Conflict(f"the contradiction is already resolved: {contradiction.resolution}")
        check_reason(self.reason)

    def apply_to_state(self, state: MemoryState, signer: Person, entry: Entry[Any]) -> None:
        resolution = f"{signer.name} found no conflict: {self.reason}"
        state.resolve_contradiction(self.contradiction, entry.seq, resolution, dismissed=True)

    def format_summary(self) -> str:
        return f"found no conflict in contradiction {self.contradiction}: {self.reason}"
