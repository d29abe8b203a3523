"""List vocabulary gaps, ranked by the number of independent scopes that reported them."""

import difflib
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from msgspec import Struct

from attestory.errors import BadInput, NotFound
from attestory.memory.duplicates import fold_key
from attestory.memory.entries import Proposal
from attestory.memory.gaps import Promote, get_gap_vocabulary, list_unmapped_beliefs
from attestory.memory.state import Content, Gap, GapVerdict, Node
from attestory.memory.vocabulary import Vocabulary
from attestory.parsing.input_files import format_suggestion
from attestory.queries.context import Moment, ReadContext, compute_page_offset
from attestory.review.holds import Hold
lazy from attestory.memory.conflicts.lexicon import stem_word

DEFAULT_MIN_SCOPES = 2
_MAX_EXAMPLES = 10
_MAX_SIMILAR_TERMS = 3


class GapRow(Struct, frozen=True):
    slug: str
    gap: Gap
    state: Literal["open", "promoted", "mapped", "declined"]
    term: str | None
    scopes: int
    """Distinct scopes among the observations that were written."""
    observations: int
    held: int
    """Observations that still wait for approval. They do not count towards promotion."""
    promotable: bool


class Gaps(Struct, frozen=True):
    moment: Moment
    rows: list[GapRow]
    total: int
    offset: int
    open: int
    """How many of the total are undecided. They come first."""


class Observation(Struct, frozen=True):
    id: str
    claim: str
    reason: str | None
    scope: str
    source: str
    writer: str
    hold: int | None
    """Set while it is held."""
    node: Node


class NearTerm(Struct, frozen=True):
    term: str
    category: str | None
    definition: str | None


class GapDetail(Struct, frozen=True):
    row: GapRow
    examples: list[Observation]
    nearest: list[NearTerm]
    """Existing terms that may be equivalent, best match first."""
    categories: list[str]
    version: str | None
    waiting: int
    """How many beliefs lack the term."""
    verdict: GapVerdict | None


class Promotion(Struct, frozen=True):
    """The preview of a promotion. Signing `act` applies exactly these changes."""

    act: Promote
    diff: str
    items: list[str]
    """The beliefs that will take the term."""
    stale_holds: list[int]
    detail: GapDetail


def _list_written_observations(context: ReadContext, gap: Gap) -> list[tuple[Node, Content]]:
    beliefs = map(context.state.get_belief, list(context.state.gap_nodes.get(gap, ())))
    can_read_tenant = context.reader.can_access
    return [
        (belief.node, belief.content)
        for belief in beliefs
        if belief and belief.content.gap == gap and can_read_tenant(belief.node.tenant)
    ]


def _iter_pending_holds(context: ReadContext, gap: Gap) -> Iterator[Hold]:
    holds = context.state.iter_pending_holds(context.state.gap_holds.get(gap, ()))
    return (hold for hold in holds if context.reader.can_access(hold.tenant))


class _GapSortKey(NamedTuple):
    """Sorts the best gap first. Holds are not counted, because there may be very many."""

    decided: bool
    negated_scope_count: int
    negated_observation_count: int
    slug: str
    schema: str
    vocabulary: str


def _rank_gaps(context: ReadContext, candidates: Iterable[Gap]) -> dict[Gap, _GapSortKey]:
    """Return the sort key of each gap in `candidates` that has a visible observation."""
    ranks = {}
    for gap in candidates:
        written = _list_written_observations(context, gap)
        if written or any(_iter_pending_holds(context, gap)):
            scopes = {
                fold_key(scope).strip(".") for scope in {content.scope for _, content in written}
            }
            decided = context.state.gap_verdicts.get(gap) is not None
            ranks[gap] = _GapSortKey(
                decided, -len(scopes), -len(written), gap.slug, gap.schema, gap.vocabulary
            )
    return ranks


def _build_gap_row(context: ReadContext, gap: Gap, rank: _GapSortKey, min_scopes: int) -> GapRow:
    verdict = context.state.gap_verdicts.get(gap)
    return GapRow(
        slug=gap.slug,
        gap=gap,
        state=verdict.state if verdict else "open",
        term=verdict.term if verdict else None,
        scopes=-rank.negated_scope_count,
        observations=-rank.negated_observation_count,
        held=sum(1 for _ in _iter_pending_holds(context, gap)),
        promotable=verdict is None and -rank.negated_scope_count >= min_scopes,
    )


def _list_active_gaps(context: ReadContext) -> list[Gap]:
    """List the gaps of the active vocabularies."""
    state = context.state
    schemas = (active_schema.schema for active_schema in state.schemas.values())
    vocabularies = {(schema.name, name) for schema in schemas for name in schema.vocabularies}
    candidates = {**state.gap_nodes, **state.gap_holds}
    return [gap for gap in candidates if (gap.schema, gap.vocabulary) in vocabularies]


def list_gaps(
    context: ReadContext,
    min_scopes: int,
    text: str = "",
    offset: int = 0,
    around: Gap | None = None,
    limit: int | None = None,
) -> Gaps:
    candidates = _list_active_gaps(context)
    for word in text.casefold().split():
        candidates = [gap for gap in candidates if word in gap.slug]
    ranks = _rank_gaps(context, candidates)
    ranked = sorted(ranks, key=ranks.__getitem__)
    limit = len(ranked) if limit is None else max(limit, 0)
    offset = compute_page_offset(ranked, offset, around, limit)
    rows = [
        _build_gap_row(context, gap, ranks[gap], min_scopes)
        for gap in ranked[offset : offset + limit]
    ]
    undecided = sum(not rank.decided for rank in ranks.values())
    return Gaps(context.moment, rows, len(ranked), offset, undecided)


def get_gap_detail(context: ReadContext, slug: str, vocabulary: str | None) -> GapDetail:
    """Describe the gap `slug`. `vocabulary` is required only if several have that slug."""
    state = context.state
    candidates = (
        gap
        for gap in _list_active_gaps(context)
        if gap.slug == slug
        and vocabulary in (None, gap.vocabulary, f"{gap.schema}/{gap.vocabulary}")
    )
    matches = [
        _build_gap_row(context, gap, rank, DEFAULT_MIN_SCOPES)
        for gap, rank in _rank_gaps(context, candidates).items()
    ]
    if not matches:
        known_slugs = (row.slug for row in list_gaps(context, DEFAULT_MIN_SCOPES).rows)
        raise NotFound(f"there is no gap {slug}{format_suggestion(slug, known_slugs)}")
    if len(matches) > 1:
        names = ", ".join(f"{row.gap.schema}/{row.gap.vocabulary}" for row in matches)
        raise BadInput(f"{slug} is a gap in each of {names}; give --vocabulary")
    [row] = matches
    observations: list[tuple[Node, Content, int | None]]
    observations = [
        (node, content, None)
        for node, content in _list_written_observations(context, row.gap)[:_MAX_EXAMPLES]
    ]
    for hold in islice(_iter_pending_holds(context, row.gap), _MAX_EXAMPLES):
        proposal = Proposal.from_hold(hold)
        observations.append((proposal.node, proposal.content, hold.id))
    examples = [
        Observation(
            node.id,
            state.get_claim_text(node, content).strip(),
            content.gap_reason,
            content.scope,
            content.source,
            content.writer.name,
            hold,
            node,
        )
        for node, content, hold in observations
    ]
    terms = get_gap_vocabulary(state, row.gap)[1]
    reasons = " ".join(example.reason or "" for example in examples)
    categories = list(dict.fromkeys(terms.categories.values()))
    waiting = sum(
        context.reader.can_access(belief.node.tenant)
        for belief in list_unmapped_beliefs(state, row.gap)
    )
    nearest, verdict = _find_similar_terms(terms, slug, reasons), state.gap_verdicts.get(row.gap)
    return GapDetail(row, examples, nearest, categories, terms.version, waiting, verdict)


def _extract_stems(text: str) -> set[str]:
    return {stem_word(word) for word in re.findall(r"[^\W_]{2,}", text.casefold())}


def _find_similar_terms(vocabulary: Vocabulary, slug: str, reasons: str) -> list[NearTerm]:
    """Rank terms by the stems that they share with `slug`, and by mentions in `reasons`."""
    slug_stems, scores = _extract_stems(slug), {}
    for name, term in vocabulary.terms.items():
        name_stems = _extract_stems(" ".join((name, *term.synonyms, term.promoted_from_gap or "")))
        definition_matches = slug_stems & _extract_stems(term.definition or "") - name_stems
        is_mentioned = re.search(rf"(?<![\w.]){re.escape(name)}(?![\w])", reasons) is not None
        if term.status == "active":
            scores[name] = (
                2 * len(slug_stems & name_stems) + len(definition_matches) + 3 * is_mentioned
            )
    best = sorted((name for name in scores if scores[name] > 1), key=lambda name: -scores[name])
    return [
        NearTerm(name, vocabulary.categories.get(name), vocabulary.terms[name].definition)
        for name in best[:_MAX_SIMILAR_TERMS]
    ]


def preview_promotion(
    context: ReadContext, detail: GapDetail, term: str, category: str | None, definition: str | None
) -> Promotion:
    state, gap = context.state, detail.row.gap
    term_definition = definition or f"{gap.slug.replace('-', ' ').capitalize()}."
    act = Promote.from_gap(state, gap, term, category, term_definition, context.moment.time.date())
    active_schema = get_gap_vocabulary(state, gap)[0]
    name, before = (
        active_schema.files.vocabulary_files[gap.vocabulary],
        active_schema.files.vocabulary_texts,
    )
    lines = difflib.unified_diff(
        before[gap.vocabulary].splitlines(), act.text.splitlines(), name, name, n=1, lineterm=""
    )
    holds = (
        hold
        for node, ids in list(state.node_holds.items())
        if node.kind in active_schema.schema.kinds and context.reader.can_access(node.tenant)
        for hold in state.iter_pending_holds(ids)
    )
    return Promotion(
        act=act,
        diff="\n".join(lines),
        items=[
            belief.node.id
            for belief in list_unmapped_beliefs(state, gap)
            if context.reader.can_access(belief.node.tenant)
        ],
        stale_holds=sorted(hold.id for hold in holds if hold.needs),
        detail=detail,
    )
