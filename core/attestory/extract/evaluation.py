"""Score the memory graph against a gold file."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from attestory.errors import BadInput
from attestory.extract.answers import Answer
from attestory.extract.documents import Document, mask_document, read_document
from attestory.extract.terms import ExtractionTerms
from attestory.memory.tokenizer import split_words
from attestory.queries.edges import Edge, Entity, Quote
from attestory.queries.subgraph import Subgraph


class GoldEntity(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    type: str | None = None
    aliases: tuple[str, ...] = ()


class GoldRelation(Struct, frozen=True, forbid_unknown_fields=True):
    subject: str
    predicate: str
    object: str
    denied: bool = False


class GoldQuestion(Struct, frozen=True, forbid_unknown_fields=True):
    question: str
    cites: tuple[GoldRelation, ...] = ()


class Gold(Struct, frozen=True, forbid_unknown_fields=True):
    entities: tuple[GoldEntity, ...]
    relations: tuple[GoldRelation, ...] = ()
    questions: tuple[GoldQuestion, ...] = ()


class Scores(Struct, frozen=True, kw_only=True):
    """Evaluation metrics. A ratio is None if its denominator is zero."""

    entities: int
    relations: int
    entity_precision: float | None
    entity_recall: float | None
    relation_precision: float | None
    relation_recall: float | None
    alias_coverage: float | None
    over_merge_rate: float | None
    singleton_rate: float | None
    connected_components: int
    provenance_coverage: float | None
    citation_exactness: float | None
    quotes_unchecked: int
    """The number of quotes whose document is not on this machine or has changed."""
    answer_citation_exactness: float | None


def _compute_true_ratio(outcomes: Iterable[object]) -> float | None:
    flags = list(map(bool, outcomes))
    return sum(flags) / len(flags) if flags else None


def _normalize_name(name: str) -> str:
    return "".join(split_words(name))


def score_graph(
    gold: Gold, graph: Subgraph, terms: ExtractionTerms, answers: Sequence[Answer] = ()
) -> Scores:
    gold_indexes: dict[str, int] = {}
    for gold_index, entity in enumerate(gold.entities):
        for name in (entity.name, *entity.aliases):
            if gold_indexes.setdefault(_normalize_name(name), gold_index) != gold_index:
                raise BadInput(f"the gold file gives the name {name} to two entities; keep one")
    names = {entity.name: (entity.name, *entity.aliases) for entity in graph.entities}
    matches = {
        key: [
            gold_indexes[_normalize_name(name)]
            for name in entity_names
            if _normalize_name(name) in gold_indexes
        ]
        for key, entity_names in names.items()
    }

    def is_correct(entity: Entity) -> bool:
        expected_types = [gold.entities[gold_index].type for gold_index in matches[entity.name][:1]]
        return any(
            expected_type is None or terms.resolve_type(expected_type) == entity.type
            for expected_type in expected_types
        )

    def get_identity(name: str) -> Hashable:
        return next(
            iter(matches.get(name, ())),
            gold_indexes.get(_normalize_name(name), _normalize_name(name)),
        )

    def get_triple(relation: Edge | GoldRelation) -> Hashable:
        return (
            get_identity(relation.subject),
            terms.resolve_predicate(relation.predicate)[0],
            get_identity(relation.object),
            relation.denied,
        )

    relations = [edge for edge in graph.edges if edge.object]
    actual_triples, expected_triples = (
        set(map(get_triple, relations)),
        set(map(get_triple, gold.relations)),
    )
    matched_indexes = {matches[entity.name][0] for entity in graph.entities if is_correct(entity)}
    keys_by_name = {
        _normalize_name(name): key for key, entity_names in names.items() for name in entity_names
    }
    items: list[Entity | Edge] = [*graph.entities, *graph.edges]
    quote_results = list(
        map(_create_quote_checker(), [quote for item in items for quote in item.quotes])
    )
    connected_ids = {end for edge in relations for end in edge.ends}
    return Scores(
        entities=len(names),
        relations=len(relations),
        entity_precision=len(matched_indexes) / len(names) if names else None,
        entity_recall=_compute_true_ratio(
            gold_index in matched_indexes for gold_index in range(len(gold.entities))
        ),
        relation_precision=_compute_true_ratio(
            relation in expected_triples for relation in actual_triples
        ),
        relation_recall=_compute_true_ratio(
            relation in actual_triples for relation in expected_triples
        ),
        alias_coverage=_compute_true_ratio(
            keys_by_name.get(_normalize_name(alias), 0)
            == keys_by_name.get(_normalize_name(entity.name))
            for entity in gold.entities
            for alias in entity.aliases
        ),
        over_merge_rate=_compute_true_ratio(
            len(set(matches[k])) > 1 for k, entity_names in names.items() if entity_names[1:]
        ),
        singleton_rate=_compute_true_ratio(
            entity.id not in connected_ids for entity in graph.entities
        ),
        connected_components=_count_components(graph),
        provenance_coverage=_compute_true_ratio(
            any(quote.sha256 and quote.span and quote.model for quote in item.quotes)
            for item in items
        ),
        citation_exactness=_compute_true_ratio(
            outcome for outcome in quote_results if outcome is not None
        ),
        quotes_unchecked=quote_results.count(None),
        answer_citation_exactness=_compute_true_ratio(
            not statement.problem
            and edge
            and get_triple(edge) in map(get_triple, gold_question.cites)
            for gold_question, answer in zip(gold.questions, answers, strict=False)
            for statement in (*answer.statements, *answer.withheld)
            for edge in statement.citations or (None,)
        ),
    )


def _create_quote_checker() -> Callable[[Quote], bool | None]:
    @cache
    def load_document(name: str) -> Document | None:
        try:
            return read_document(Path(name).absolute()) if Path(name).is_file() else None
        except BadInput, OSError:
            return None

    @cache
    def get_masked_text(source: Document) -> str:
        return mask_document(source).text

    def is_exact(quote: Quote) -> bool | None:
        source_document = load_document(quote.document)
        if source_document is None or source_document.sha256 != quote.sha256 or quote.span is None:
            return None
        span = slice(*quote.span)
        return (
            quote.quote == source_document.text[span]
            or quote.quote == get_masked_text(source_document)[span]
        )

    return is_exact


def _count_components(graph: Subgraph) -> int:
    parents = {entity.id: entity.id for entity in graph.entities}

    def find_root(node: str) -> str:
        while parents.setdefault(node, node) != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for edge in graph.edges:
        for endpoint in edge.ends[1:]:
            parents[find_root(endpoint)] = find_root(edge.ends[0])
    return len({find_root(entity.id) for entity in graph.entities})
