"""The entity types, predicates and gaps that an extraction uses."""

import re
from collections.abc import Sequence

from attestory.errors import BadInput
from attestory.memory.kinds import ENTITY, EXTRACTION_KINDS, OTHER_TYPE, RELATION
from attestory.memory.schema import SchemaFiles
from attestory.memory.tokenizer import split_words
from attestory.memory.vocabulary import Vocabulary
from attestory.queries.gaps import GapRow

_AUXILIARY = re.compile(r"^(is|are|was|were|has-been)-(?=.)")


def to_slug(text: str) -> str:
    """Return `text` in kebab case: `worksFor`, `works_for` and `Works for` give the same slug."""
    return "-".join(split_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


class TermMatcher:
    """Matches a model's spelling of a term or synonym to the vocabulary's term."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.active_terms = {n: t for n, t in vocabulary.terms.items() if t.status == "active"}
        terms = vocabulary.terms.items()
        self._terms_by_slug = {
            to_slug(synonym): name for name, term in terms for synonym in term.synonyms
        }
        self._terms_by_slug |= {to_slug(name): name for name in vocabulary.terms}

    def find_term(self, text: str) -> str | None:
        return self._terms_by_slug.get(to_slug(text)) or self._terms_by_slug.get(
            _AUXILIARY.sub("", to_slug(text))
        )


class ExtractionTerms:
    def __init__(self, schemas: Sequence[SchemaFiles], gaps: Sequence[GapRow] = ()) -> None:
        for files in schemas:
            kinds, vocabularies = files.schema.kinds, files.schema.vocabularies
            if set(EXTRACTION_KINDS) <= kinds.keys() and files.schema.identity == "global":
                types = kinds[ENTITY].vocab_fields.get("type")
                predicates = kinds[RELATION].vocab_fields.get("predicate")
                if types and predicates and OTHER_TYPE in vocabularies[types].terms:
                    break
        else:
            raise BadInput(
                "no active schema has the kinds that extraction writes; an owner sets the "
                "general-purpose one with `attestory extract --set-schema`"
            )
        self.version = f"{files.schema.name}@{files.fingerprint[:16]}"
        self.types = TermMatcher(vocabularies[types])
        self.predicates = TermMatcher(vocabularies[predicates])
        predicate_gaps = [
            g for g in gaps if (g.gap.schema, g.gap.vocabulary) == (files.schema.name, predicates)
        ]
        self.open_gaps = [gap.slug for gap in predicate_gaps if gap.state == "open"]
        self._terms_by_gap = {gap.slug: gap.term for gap in predicate_gaps if gap.term}

    def resolve_type(self, text: str) -> str:
        return self.types.find_term(text) or OTHER_TYPE

    def resolve_predicate(self, text: str) -> tuple[str, bool]:
        """Return (term, True) for `text`, or (gap slug, False). A slug has at least two words."""
        parts = _AUXILIARY.sub("", to_slug(text)).split("-")[:6]
        gap = "-".join(parts if parts[1:] else [*parts, "relation"])
        term = self.predicates.find_term(text) or self._terms_by_gap.get(gap)
        return (term, True) if term else (gap, False)
