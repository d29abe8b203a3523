"""Decide by fixed rules whether edges support a sentence. Uncertain cases count as unsupported."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from attestory.extract.terms import TermMatcher
from attestory.memory.conflicts import compare_claims
from attestory.memory.tokenizer import (
    STOP_WORDS,
    Words,
    get_content_words,
    split_words,
    strip_suffix,
)
from attestory.queries.edges import Edge
from attestory.queries.subgraph import Subgraph

_IGNORED_WORDS = frozenset("a an the is are was were be been has have had do does did".split())  # noqa: SIM905
_NEGATION = re.compile(r"\b(?:not|never|no|cannot|neither|nor)\b|n['’]t\b", re.I)
_SIGNS = re.compile(r"[$€£¥%<>?]|(?<!\w)-(?=\d)")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


@lru_cache(maxsize=2**12)
def normalize_sentence(text: str) -> Words:
    """Return the stemmed words of `text` in order, without articles or auxiliaries."""
    expanded = re.sub(r"n['’]t\b|\bnever\b", " not", text)
    stems = (strip_suffix(word) for word in split_words(expanded) if word not in _IGNORED_WORDS)
    return (*stems, *_SIGNS.findall(text), *_NUMBER.findall(text))


class SupportChecker:
    def __init__(self, graph: Subgraph, predicates: TermMatcher | None = None) -> None:
        self._names_by_entity = {
            entity.name: [entity.name, *entity.aliases] for entity in graph.entities
        }
        self._terms = predicates.active_terms if predicates else {}

    def _get_entity_names(self, name: str) -> list[str]:
        return self._names_by_entity.get(name, [name])

    def iter_paraphrases(self, edge: Edge) -> Iterator[str]:
        yield edge.statement
        term = self._terms.get(edge.predicate)
        for verb in (edge.predicate, *(term.synonyms if term else ())) if edge.object else ():
            verb_phrase = "not " * edge.denied + verb.replace("-", " ")
            for subject in self._get_entity_names(edge.subject):
                for object_name in self._get_entity_names(edge.object):
                    yield f"{subject} {verb_phrase} {object_name}"
                    yield f"{object_name} {verb_phrase} by {subject}"

    def is_stated_by(self, edge: Edge, sentence: str) -> bool:
        """Return whether `sentence` equals a paraphrase or a quote of `edge`.

        A quote counts only if `sentence` names the endpoints.
        """
        quotes = _list_quotes(edge) if self.are_endpoints_named(edge, sentence) else []
        return normalize_sentence(sentence) in map(
            normalize_sentence, (*self.iter_paraphrases(edge), *quotes)
        )

    def is_contradicted_by(self, edge: Edge, sentence: str) -> bool:
        is_subject_named = self._is_named(edge.subject, sentence)
        return is_subject_named and any(
            compare_claims(sentence, paraphrase) for paraphrase in self.iter_paraphrases(edge)
        )

    def are_endpoints_named(self, edge: Edge, sentence: str) -> bool:
        return all(self._is_named(endpoint, sentence) for endpoint in _list_endpoints(edge))

    def _is_named(self, endpoint: str, sentence: str) -> bool:
        sentence_words = set(split_words(sentence))
        return any(
            sentence_words & (get_content_words(name) or set(split_words(name)))
            for name in self._get_entity_names(endpoint)
        )

    def find_citation_problem(self, sentence: str, cited_edges: Sequence[Edge]) -> str:
        """Return why `cited_edges` do not support `sentence`, or "" if they do."""
        if not cited_edges:
            return "it cites no edge"
        if any(self.is_stated_by(edge, sentence) for edge in cited_edges) and len(cited_edges) == 1:
            return ""
        for edge in cited_edges:
            # An endpoint may be omitted only if another cited edge shares it.
            shared_endpoints = {
                endpoint
                for other in cited_edges
                if other is not edge
                for endpoint in _list_endpoints(other)
            }
            if not all(
                endpoint in shared_endpoints or self._is_named(endpoint, sentence)
                for endpoint in _list_endpoints(edge)
            ):
                return f"it does not name the endpoints of {edge.id}"
            if self.is_contradicted_by(edge, sentence):
                return f"it disagrees with {edge.id}"
            reversed_edge = replace(
                edge, subject=edge.object, object=edge.subject, statement="", quotes=[]
            )
            if edge.object and self.is_stated_by(reversed_edge, sentence):
                return f"it reverses the direction of {edge.id}"
        cited_text = " ".join(
            w for edge in cited_edges for w in (*self.iter_paraphrases(edge), *_list_quotes(edge))
        )
        if _NEGATION.search(sentence) and not _NEGATION.search(cited_text):
            return "it has a negation that its edges do not have"
        names = " ".join(word for word in sentence.split() if not word.islower())
        unsupported_words = (
            set(split_words(names))
            - STOP_WORDS
            - {"yes", "no", "both"}
            - set(split_words(cited_text))
        )
        unsupported_words |= set(_NUMBER.findall(sentence)) - set(_NUMBER.findall(cited_text))
        return (
            f"its edges do not mention {', '.join(sorted(unsupported_words))}"
            if unsupported_words
            else ""
        )


def _list_endpoints(edge: Edge) -> list[str]:
    return [endpoint for endpoint in (edge.subject, edge.object) if endpoint]


def _list_quotes(edge: Edge) -> list[str]:
    return [quote.quote for quote in edge.quotes]
