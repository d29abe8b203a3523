"""Publish memory nodes, revisions and edges to Neo4j over Bolt.

Stored text is always passed as a query parameter.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import msgspec

from attestory.authority.statement import SignedStatement
from attestory.errors import BadInput, Unavailable
from attestory.ledger.entry import Entry, Line
from attestory.memory.acts import DismissContradiction, RecordAlias, SetSchema, UndoAlias
from attestory.memory.batch import to_text
from attestory.memory.entries import Contradicted, Revised
from attestory.memory.schema import Kind
from attestory.memory.state import Node, to_list
from attestory.publish.target import ProgressMark, TargetAddress, get_credentials
from attestory.state.fold import decode_entry, decode_partial_entry
from attestory.urls import is_loopback
from attestory.workspace import Workspace

RowsByStep = dict[str, list[dict[str, Any]]]

_CREATE_CONSTRAINT = "CREATE CONSTRAINT IF NOT EXISTS FOR (n:{}) REQUIRE n.uid IS UNIQUE"
_READ_MARK = "MATCH (m:Published {uid: $ledger}) RETURN m.size AS size, m.leaf AS leaf"
# In execution order. Each statement is idempotent and runs over its own rows.
_STEPS = {
    "nodes": "MERGE (n:Belief {uid: row.uid}) SET n += row.properties",
    "revisions": """MATCH (n:Belief {uid: row.node})
        MERGE (r:Revision {uid: row.uid}) SET r += row.properties
        MERGE (r)-[:REVISION_OF]->(n)""",
    "supersessions": """MATCH (r:Revision {uid: row.uid}) MATCH (old:Revision {uid: row.old})
        MERGE (r)-[:SUPERSEDES]->(old)""",
    "changed": "MATCH (:Belief {uid: row.uid})-[e:REFERS_TO]->() DELETE e",
    "references": """MATCH (a:Belief {uid: row.uid}) MATCH (b:Belief {uid: row.target})
        MERGE (a)-[:REFERS_TO {field: row.field}]->(b)""",
    "contradictions": """MATCH (a:Belief {uid: row.first}) MATCH (b:Belief {uid: row.second})
        MERGE (c:Contradiction {uid: row.uid}) SET c += row.properties
        MERGE (c)-[:BETWEEN]->(a) MERGE (c)-[:BETWEEN]->(b)""",
    "resolutions": "MATCH (c:Contradiction {uid: row.uid}) SET c.resolved_by = row.seq",
    "realiased": "MATCH (:Belief {uid: row.uid})-[e:ALIAS_OF]->() DELETE e",
    "aliases": """MATCH (a:Belief {uid: row.uid}) MATCH (b:Belief {uid: row.target})
        MERGE (a)-[:ALIAS_OF]->(b)""",
    "mark": "MERGE (m:Published {uid: row.uid}) SET m.size = row.size, m.leaf = row.leaf",
}
_PUBLISHED_TYPES = {
    "memory.revision",
    "memory.contradiction",
    "schema.set",
    "hold.alias",
    "alias.undo",
    "contradiction.dismiss",
}


class Neo4jTarget:
    BATCH_SIZE = 2048

    def __init__(self, address: TargetAddress, ledger: str, workspace: Workspace) -> None:
        url = urlsplit(address.place)
        if "+" not in url.scheme and not is_loopback(url.hostname or ""):
            raise BadInput(
                f"{url.scheme}:// would send the password and all memory to {url.hostname} "
                f"unencrypted; use {url.scheme}+s://"
            )
        try:
            import neo4j
        except ImportError:
            raise BadInput("the Neo4j driver is not installed; install attestory[neo4j]") from None
        self._address, self._ledger, self._workspace = address, ledger, workspace
        self._driver_errors = (
            neo4j.exceptions.Neo4jError,
            neo4j.exceptions.DriverError,
            ValueError,
        )
        self._has_constraints = False
        try:
            self._driver = neo4j.GraphDatabase.driver(
                address.place,
                auth=get_credentials(),
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except self._driver_errors as error:
            raise BadInput(f"{address.place}: {error}") from None

    @contextmanager
    def _open_session(self) -> Iterator[Any]:
        try:
            with self._driver.session(database=self._address.detail) as session:
                yield session
        except self._driver_errors as error:
            raise Unavailable(f"{self._address.place} failed: {error}") from None

    def read_mark(self) -> ProgressMark | None:
        with self._open_session() as session:
            records = session.run(_READ_MARK, ledger=self._ledger).data()
        return ProgressMark(**records[0]) if records else None

    def write(self, lines: list[Line], mark: ProgressMark) -> None:
        rows = _ChangeBatch(self._ledger, self._workspace, lines).rows
        rows["mark"] = [{"uid": self._ledger, "size": mark.size, "leaf": mark.leaf}]
        with self._open_session() as session:
            if not self._has_constraints:
                for label in ("Belief", "Revision", "Contradiction", "Published"):
                    session.run(_CREATE_CONSTRAINT.format(label)).consume()
                self._has_constraints = True
            with session.begin_transaction() as transaction:
                for name, cypher in _STEPS.items():
                    if rows[name]:
                        transaction.run(f"UNWIND $rows AS row {cypher}", rows=rows[name]).consume()

    def close(self) -> None:
        self._driver.close()


class _ChangeBatch:
    """The changes in a batch of entries, as rows for each of `_STEPS`."""

    def __init__(self, ledger: str, workspace: Workspace, lines: list[Line]) -> None:
        self.rows: RowsByStep = defaultdict(list)
        self._ledger = ledger
        self._nodes: dict[str, dict[str, Any]] = {}
        self._references: dict[str, list[dict[str, str]]] = {}
        self._kinds: dict[str, Kind] = {}
        entries = [
            decode_entry(line)
            for _, line in lines
            if decode_partial_entry(line).type in _PUBLISHED_TYPES
        ]
        if entries and entries[0].seq:
            for files in workspace.schemas(f"@{entries[0].seq - 1}"):
                self._kinds |= files.schema.kinds
        acts = [self._add_entry(entry) for entry in entries]
        undone = [act.node for act in acts if isinstance(act, UndoAlias)]
        self.rows["realiased"] = [{"uid": self._add_node(node)} for node in undone]
        if any(isinstance(act, RecordAlias) for act in acts):
            for alias in workspace.aliases(f"@{lines[-1][0]}"):
                self.rows["aliases"].append(
                    {"uid": self._add_node(alias.node), "target": self._add_node(alias.target)}
                )
        self.rows["nodes"] = [
            {"uid": uid, "properties": properties} for uid, properties in self._nodes.items()
        ]
        self.rows["changed"] = [{"uid": uid} for uid in self._references]
        self.rows["references"] = [row for rows in self._references.values() for row in rows]

    def _compute_uid(self, *parts: object) -> str:
        return hashlib.sha256(msgspec.json.encode([self._ledger, *parts])).hexdigest()[:40]

    def _add_node(self, node: Node) -> str:
        uid = self._compute_uid(node)
        self._nodes.setdefault(uid, {"ledger": self._ledger, "id": node.id, **node._asdict()})
        return uid

    def _add_entry(self, entry: Entry[Any]) -> object:
        body = entry.body.parsed.act if isinstance(entry.body, SignedStatement) else entry.body
        if isinstance(body, SetSchema):
            self._kinds |= body.files.schema.kinds
        elif isinstance(body, Revised):
            self._add_revision(entry, body)
        elif isinstance(body, DismissContradiction):
            self.rows["resolutions"].append(
                {"uid": self._compute_uid(body.contradiction), "seq": entry.seq}
            )
        elif isinstance(body, Contradicted):
            first, second = map(self._add_node, body.nodes)
            properties = {"seq": entry.seq, "detector": body.detector, "detail": body.detail}
            row = {
                "uid": self._compute_uid(entry.seq),
                "first": first,
                "second": second,
                "properties": properties,
            }
            self.rows["contradictions"].append(row)
        return body

    def _add_revision(self, entry: Entry[Any], body: Revised) -> None:
        node, content = body.get_node(entry.tenant), body.content
        kind, uid = self._kinds.get(node.kind, Kind()), self._add_node(node)
        valid_from, valid_until = content.effective_from, content.valid_until
        properties = {
            "revision": body.revision,
            "seq": entry.seq,
            "at": entry.at,
            "claim": to_text(content.fields.get(kind.claim_field)).strip(),
            "fields": msgspec.json.encode(content.fields).decode(),
            "writer": content.writer.name,
            "source": content.source,
            "source_class": content.source_class,
            "valid_from": valid_from.isoformat(),
            "valid_until": valid_until.isoformat() if valid_until else None,
            "retracted": content.retracted,
        }
        self._nodes[uid] |= properties
        revision_uid, previous_uid = (
            self._compute_uid(node, number) for number in (body.revision, body.revision - 1)
        )
        self.rows["revisions"].append({"uid": revision_uid, "node": uid, "properties": properties})
        if body.revision > 1:
            self.rows["supersessions"].append({"uid": revision_uid, "old": previous_uid})
        self._references[uid] = [
            {
                "uid": uid,
                "field": field,
                "target": self._add_node(node.make_sibling(target, to_text(key))),
            }
            for field, target in kind.refs.items()
            for key in to_list(content.fields.get(field))
            if not content.retracted
        ]
        self.rows["resolutions"] += [
            {"uid": self._compute_uid(seq), "seq": entry.seq} for seq in body.resolves
        ]
