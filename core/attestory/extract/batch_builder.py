"""Convert mentions into an ingest batch for the write gate.

Every item is built here, field by field, so nothing in a document or a reply can become a directive
such as `supersede`. An existing node gains evidence and is never rewritten.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from attestory.extract.documents import Document
from attestory.extract.entity_resolution import BlockingIndex, find_alias_candidates
from attestory.extract.mentions import (
    ClaimMention,
    EntityMention,
    Mention,
    RelationMention,
    SourceLocation,
)
from attestory.extract.terms import ExtractionTerms
from attestory.memory.findings import Finding, Verdict
from attestory.memory.kinds import CLAIM, DOCUMENT, ENTITY, EVIDENCE, OTHER_TYPE, RELATION
from attestory.queries.edges import Triple
from attestory.queries.known_entities import Familiar, Known

KnownNodeLookup = Callable[[tuple[str, ...], tuple[Triple, ...], tuple[str, ...]], Familiar]
Arbiter = Callable[[list[tuple[Known, list[Known]]]], list[list[str]]]

_MAX_KEY_LENGTH = 400


class Origin(NamedTuple):
    document: Document
    model: str
    prompt_version: str


def compute_short_hash(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _truncate_key(text: str) -> str:
    return (
        text
        if len(text) <= _MAX_KEY_LENGTH
        else f"{text[:_MAX_KEY_LENGTH]}… {compute_short_hash(text)}"
    )


def _build_relation_key(triple: Triple) -> str:
    parts = triple.subject, "not " * triple.denied + triple.predicate, triple.object
    return _truncate_key(" | ".join(part.replace("|", "\\|") for part in parts))


def _build_claim_key(subject: str, statement: str) -> str:
    return _truncate_key(f"{subject} | {statement}")


class BatchBuilder:
    """Builds one ingest batch. A dry run adds many documents, so each sees the earlier ones."""

    def __init__(
        self, terms: ExtractionTerms, lookup_known: KnownNodeLookup, *, review: bool = False
    ) -> None:
        self._terms, self._lookup_known, self._review = terms, lookup_known, review
        self.nodes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.findings: list[Finding] = []
        self.item_labels: dict[str, tuple[str, str]] = {}
        """For each item's id, its document's name and its display label."""
        self._known_nodes: dict[str, Known] = {}
        self._blocking_index = BlockingIndex()

    def add_mentions(
        self, origin: Origin, mentions: Sequence[Mention], arbiter: Arbiter | None
    ) -> None:
        self._origin = origin
        # Grounded mentions sort first, then those with a type, then those with longer names.
        ordered = sorted(mentions, key=lambda mention: bool(mention.location.block_reason))
        entities = [mention for mention in ordered if isinstance(mention, EntityMention)]
        entities.sort(
            key=lambda e: (
                bool(e.location.block_reason),
                bool(e.same_as),
                e.type == OTHER_TYPE,
                -len(e.name),
            )
        )
        names = self._add_entities(entities, arbiter)
        self._add_relations(
            [mention for mention in ordered if isinstance(mention, RelationMention)], names
        )
        self._add_claims(
            [mention for mention in ordered if isinstance(mention, ClaimMention)], names
        )

    def mark_complete(self, origin: Origin) -> None:
        """Record that the document was read in full, so that a rerun skips it."""
        document = origin.document
        self.nodes[DOCUMENT].append({"sha256": document.sha256} | self._build_provenance(origin))

    def _add_entities(
        self, mentions: list[EntityMention], arbiter: Arbiter | None
    ) -> dict[str, str]:
        """Add the entity items, and return the node key for each name."""
        first_mentions = list({entity.name: entity for entity in reversed(mentions)}.values())
        ids = [
            f"{ENTITY}:{key}" for e in first_mentions for key in (e.name, f"{e.name} ({e.type})")
        ]
        lookup_result = self._lookup_known(
            tuple(entity.name for entity in first_mentions), (), tuple(ids)
        )
        self._known_nodes |= lookup_result.nodes
        keys_by_name: dict[str, str] = {}
        undecided: list[tuple[Known, list[Known], list[str]]] = []
        for entity in mentions:
            if entity.name in keys_by_name:
                continue
            key, same_as = entity.name, [keys_by_name.get(name, name) for name in entity.same_as]
            homonym = self._known_nodes.get(f"{ENTITY}:{key}")
            if homonym and len({homonym.type, entity.type} - {OTHER_TYPE}) == 2:
                key, same_as = f"{key} ({entity.type})", [homonym.key, *same_as]
            known = self._known_nodes.get(f"{ENTITY}:{key}")
            keys_by_name[entity.name] = known.key if known else key
            fields = {"type": entity.type, "description": entity.description, "same_as": same_as}
            if self._add_item(ENTITY, key, fields, entity.location):
                new_entity = Known(key, entity.type, entity.description)
                block = self._blocking_index.find_candidates(
                    new_entity, lookup_result.blocks.get(entity.name, ())
                )
                same_as += find_alias_candidates(new_entity, block)
                undecided += [(new_entity, block, same_as)] if block and not same_as else []
                self._blocking_index.add(new_entity)
        if arbiter and undecided:
            chosen = arbiter([(new_entity, block) for new_entity, block, _ in undecided])
            for (_, _, same_as), keys in zip(undecided, chosen, strict=True):
                same_as += keys
        return keys_by_name

    def _add_relations(self, mentions: list[RelationMention], keys_by_name: dict[str, str]) -> None:
        mentions_by_triple: dict[Triple, tuple[RelationMention, bool]] = {}
        for mention in mentions:
            predicate, is_term = self._terms.resolve_predicate(mention.predicate)
            object_key = (
                mention.object
                if mention.is_value
                else keys_by_name.get(mention.object, mention.object)
            )
            triple = Triple(
                keys_by_name.get(mention.subject, mention.subject),
                predicate,
                object_key,
                mention.denied,
            )
            mentions_by_triple.setdefault(triple, (mention, is_term))
        keys = list(map(_build_relation_key, mentions_by_triple))
        lookup_result = self._lookup_known(
            (), tuple(mentions_by_triple), tuple(f"{RELATION}:{key}" for key in keys)
        )
        self._known_nodes |= lookup_result.nodes
        for triple, key, existing in zip(
            mentions_by_triple, keys, lookup_result.relations, strict=True
        ):
            mention, is_term = mentions_by_triple[triple]
            if existing:
                self._known_nodes[f"{RELATION}:{key}"] = existing
            verb = triple.predicate.removesuffix("-relation").replace("-", " ").replace("_", " ")
            fields: dict[str, Any] = {
                "subject": triple.subject,
                "predicate" if is_term else "unmapped_gap": triple.predicate,
                "value" if mention.is_value else "object": triple.object,
                "statement": f"{triple.subject} {'not ' * mention.denied}{verb} {triple.object}",
            }
            self._add_item(
                RELATION,
                key,
                fields | ({"denied": True} if mention.denied else {}),
                mention.location,
            )

    def _add_claims(self, mentions: list[ClaimMention], keys_by_name: dict[str, str]) -> None:
        claims = {
            _build_claim_key(keys_by_name[mention.subject], mention.statement): mention
            for mention in mentions
        }
        if claims:
            self._known_nodes |= self._lookup_known(
                (), (), tuple(f"{CLAIM}:{key}" for key in claims)
            ).nodes
        for key, mention in claims.items():
            fields = {"subject": keys_by_name[mention.subject], "statement": mention.statement}
            self._add_item(CLAIM, key, fields, mention.location)

    def _add_item(
        self, kind: str, key: str, fields: dict[str, Any], location: SourceLocation
    ) -> bool:
        """Add the item, or evidence if its node exists. Return whether it is new and unblocked."""
        document, label = self._origin.document, f"{kind}:{key}"
        quote = document.text[slice(*location.span)] if location.span else "(none)"
        known = self._known_nodes.get(label)
        if (
            known
            and not location.block_reason
            and (known.document, known.quote) == (document.name, quote)
        ):
            return False
        if known:
            fields, label = {kind: known.key}, f"evidence for {kind}:{known.key}"
            kind, key = (
                EVIDENCE,
                compute_short_hash(label, document.name, quote, location.block_reason),
            )
        item_id = f"{kind}:{key}"
        if item_id in self.item_labels:
            self._remove_blocked_item(kind, key, location)
            if item_id in self.item_labels:
                return False
        source_fields = {"quote": quote, "span": location.span, "sha256": document.sha256}
        key_field = {"name" if kind == ENTITY else "key": key}
        self.nodes[kind].append(
            key_field | fields | source_fields | self._build_provenance(self._origin)
        )
        self.item_labels[item_id] = document.name, label
        if location.block_reason:
            self.findings.append(
                Finding("grounding", item_id, Verdict.BLOCK, location.block_reason)
            )
            return False
        needs_review = self._review and kind in (RELATION, CLAIM)
        if review_reason := location.review_reason or (
            "the writer requested review" if needs_review else ""
        ):
            self.findings.append(
                Finding("review", item_id, Verdict.REQUIRE_APPROVAL, review_reason)
            )
        type_and_description = fields.get("type", ""), fields.get("description", "")
        self._known_nodes[item_id] = Known(key, *type_and_description, document.name, quote)
        return kind != EVIDENCE

    def _remove_blocked_item(self, kind: str, key: str, location: SourceLocation) -> None:
        """Remove a blocked item if a later document supports the same item."""
        item_id = f"{kind}:{key}"
        if not location.block_reason and item_id not in self._known_nodes:
            self.nodes[kind] = [i for i in self.nodes[kind] if key != i.get("name", i.get("key"))]
            self.findings = [finding for finding in self.findings if finding.item_id != item_id]
            del self.item_labels[item_id]

    def _build_provenance(self, origin: Origin) -> dict[str, str]:
        return {
            "document": origin.document.name,
            "model": origin.model,
            "prompt_version": origin.prompt_version,
            "schema_version": self._terms.version,
        }
