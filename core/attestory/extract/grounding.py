"""Check that the quotes and names in a model's reply occur in the source passage."""

import unicodedata
from collections.abc import Iterator
from itertools import accumulate

from attestory.extract.documents import Passage
from attestory.extract.mentions import (
    EntityMention,
    Mention,
    RelationMention,
    SourceLocation,
    normalize_whitespace,
)
from attestory.extract.prompt import ExtractionReply
from attestory.extract.terms import ExtractionTerms
from attestory.memory.tokenizer import get_content_words, split_words

_TYPOGRAPHY = str.maketrans("‘’“”–—‐‑", "''\"\"----", "*_`\u00ad\u200b")
_PRONOUNS = frozenset(("he", "she", "it", "they", "him", "her", "them", "this", "that", "these"))
_ARTICLES = ("the", "a", "an", "this")


def _normalize_character(character: str) -> str:
    normalized = unicodedata.normalize("NFKD", character).translate(_TYPOGRAPHY).lower()
    return "".join(normalized.split())


class GroundingChecker:
    def __init__(self, passage: Passage, terms: ExtractionTerms) -> None:
        self._passage, self._terms = passage, terms
        pieces = list(map(_normalize_character, passage.text))
        self._normalized_text = "".join(pieces)
        self._source_indexes = [index for index, piece in enumerate(pieces) for _ in piece]
        passage_words = split_words(passage.text)
        self._joined_words, self._word_boundaries = (
            "".join(passage_words),
            set(accumulate(map(len, passage_words), initial=0)),
        )

    def find_quote_span(self, quote: str) -> tuple[int, int] | None:
        """Return the span of `quote` in the document, or None.

        Only spacing, case, emphasis and the style of quotation marks may differ.
        """
        search_text = "".join(map(_normalize_character, quote))
        index = self._normalized_text.find(search_text) if split_words(quote) else -1
        if index < 0:
            return None
        start = self._passage.start
        return start + self._source_indexes[index], start + self._source_indexes[
            index + len(search_text) - 1
        ] + 1

    def contains_name(self, name: str) -> bool:
        """Return whether `name` or its plural occurs as whole words: Ada does not match Canada."""
        search_text = "".join(split_words(name))
        index = self._joined_words.find(search_text) if search_text else -1
        while index >= 0:
            end = index + len(search_text)
            is_plural = (
                self._joined_words[end : end + 1] == "s" and end + 1 in self._word_boundaries
            )
            if index in self._word_boundaries and (end in self._word_boundaries or is_plural):
                return True
            index = self._joined_words.find(search_text, index + 1)
        return False

    def find_name_problem(self, name: str) -> str:
        if not self.contains_name(name):
            return f"{name[:120]!r} is not in the document"
        name_words = split_words(name)
        without_article = " ".join(name_words[name_words[0] in _ARTICLES and len(name_words) > 1 :])
        is_type = self._terms.types.find_term(without_article) and not name.split()[-1][0].isupper()
        if is_type or (without_article in _PRONOUNS and not name.isupper()):
            return f"{name!r} is a pronoun or the name of a type, not a specific entity"
        return ""

    def find_endpoint_problem(self, subject: str, object_name: str) -> str:
        identity_problem = (
            "its subject and object are the same"
            if split_words(subject) == split_words(object_name)
            else ""
        )
        return (
            self.find_name_problem(subject)
            or self.find_name_problem(object_name)
            or identity_problem
        )

    def iter_mentions(self, reply: ExtractionReply) -> Iterator[Mention]:
        names_by_words = {
            split_words(entity.name): normalize_whitespace(entity.name) for entity in reply.entities
        }
        entity_names = {normalize_whitespace(entity.name) for entity in reply.entities}
        for entity in reply.entities:
            name, entity_type = (
                normalize_whitespace(entity.name),
                self._terms.resolve_type(entity.type),
            )
            location = self._locate_quote(entity.quote, self.find_name_problem(name))
            yield EntityMention(
                location, name, entity_type, normalize_whitespace(entity.description)[:300]
            )
        for relation in reply.relations:
            subject, object_name = (
                endpoint
                if endpoint in entity_names
                else names_by_words.get(split_words(endpoint), endpoint)
                for endpoint in map(normalize_whitespace, (relation.subject, relation.object))
            )
            location = self._locate_quote(
                relation.quote, self.find_endpoint_problem(subject, object_name)
            )
            is_value = object_name not in entity_names and (
                object_name.islower() or any(map(str.isdigit, object_name))
            )
            if not location.block_reason:
                unlisted = [
                    endpoint
                    for endpoint in (subject, object_name)[: 2 - is_value]
                    if endpoint not in entity_names
                ]
                yield from (EntityMention(location, endpoint) for endpoint in unlisted)
                if not set(split_words(relation.quote)) & (
                    get_content_words(f"{subject} {object_name}") or {*split_words(object_name)}
                ):
                    location = location._replace(
                        review_reason="its quote names neither subject nor object"
                    )
            yield RelationMention(
                location, subject, relation.predicate, object_name, is_value, relation.denied
            )

    def _locate_quote(self, quote: str, problem: str) -> SourceLocation:
        span = self.find_quote_span(quote)
        missing_message = f"the quote {quote[:120]!r} is not in the document"
        return SourceLocation(span, problem if span else missing_message)
