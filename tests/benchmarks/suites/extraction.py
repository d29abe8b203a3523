"""Grounding accuracy, alias candidate quality, and subgraph latency on a large graph.

Labelled rows are split into halves by the SHA-256 of their sentence's id or their document's
number. Errors are inspected in half 0 only.
"""

import hashlib
import json
import os
import random
import re
from collections import defaultdict
from importlib.resources import files
from itertools import accumulate

from attestory import Workspace
from attestory.authority.keys import generate_key
from attestory.extract.documents import Passage
from attestory.extract.entity_resolution import BlockingIndex, find_alias_candidates
from attestory.extract.grounding import GroundingChecker
from attestory.extract.prompt import ExtractionReply, ReplyRelation
from attestory.extract.terms import ExtractionTerms
from attestory.memory.duplicates import NameIndex
from attestory.memory.schema import Kind, Schema, SchemaFiles, read_schema
from attestory.memory.vocabulary import Term, Vocabulary
from attestory.queries.known_entities import Known
from tests.benchmarks.harness import SHARED, Measurement, compute_percentile, measure_seconds

EDGE_COUNT = min(100_000, int(os.environ.get("BENCH_ENTRIES", 100_000)))
GENERAL = read_schema(str(files("attestory.fixtures") / "general/schema.yaml")).schema
THRESHOLD = GENERAL.kinds["entity"].near_duplicate_threshold


def _read_rows(path, field=None, half=None):
    rows = map(json.loads, path.read_bytes().splitlines())
    return [
        row
        for row in rows
        if half is None or hashlib.sha256(str(row[field]).encode()).digest()[0] % 2 == half
    ]


def _build_terms(ontology):
    kinds = dict.fromkeys(("claim", "evidence", "document"), Kind()) | {
        "entity": Kind(vocab_fields={"type": "types"}),
        "relation": Kind(vocab_fields={"predicate": "predicates"}),
    }
    vocabularies = {
        "types": Vocabulary(dict.fromkeys([*ontology["types"], "other"], Term())),
        "predicates": Vocabulary({relation["name"]: Term() for relation in ontology["relations"]}),
    }
    return ExtractionTerms([SchemaFiles(Schema("tekgen", kinds, vocabularies), "", "")])


def _normalize_triple(triple):
    parts = (re.sub(r"^01 January (\d{4})$", r"\1", part.strip()) for part in triple)
    return tuple(re.sub(r"[\W_]", "", part.casefold()) for part in parts)


def compute_grounding_scores(data_directory, half=None):
    """Return the fractions of wrong triples rejected and of gold triples retained.

    The data has no quotes, so each row's sentence is used as the quote.
    """
    ontologies = {
        row["id"]: _build_terms(row)
        for row in _read_rows(data_directory / "ontologies_tekgen.jsonl")
    }
    accepted = {True: [], False: []}
    for row in _read_rows(data_directory / "proposals_tekgen.jsonl", "id", half):
        terms, gold = ontologies[row["ontology"]], set(map(_normalize_triple, row["gold"]))
        ground = GroundingChecker(Passage(0, row["text"]), terms)
        for triple in row["proposed"]:
            *_, mention = ground.iter_mentions(
                ExtractionReply([], [ReplyRelation(*triple, row["text"])])
            )
            is_grounded = not (mention.location.block_reason or mention.location.review_reason)
            accepted[_normalize_triple(triple) in gold].append(
                is_grounded and terms.resolve_predicate(mention.predicate)[1]
            )
    return 1 - sum(accepted[False]) / len(accepted[False]), sum(accepted[True]) / len(
        accepted[True]
    )


def _iter_candidate_pairs(entities):
    """Yield the name pairs that extraction's rules or the write gate would hold for review."""
    blocks, index = BlockingIndex(), NameIndex()
    for entity in sorted(entities, key=lambda entity: (-len(entity.key), entity.key)):
        gate_matches = [match.key for match in index.find_similar(entity.key, THRESHOLD)]
        for key in gate_matches + find_alias_candidates(entity, blocks.find_candidates(entity)):
            yield frozenset((entity.key, key))
        blocks.add(entity)
        index.add(entity.key)


def compute_alias_scores(data_directory, half=None, *, alone=False):
    """Precision, recall and F1, with each document's names together or each pair alone."""
    rows, groups = (
        _read_rows(data_directory / "pairs_redocred.jsonl", "doc", half),
        defaultdict(list),
    )
    for number, row in enumerate(rows):
        groups[number if alone else row["doc"]].append(row)
    flagged = []
    for group in groups.values():
        pairs = set(
            _iter_candidate_pairs({Known(row[side], row["type"]) for row in group for side in "ab"})
        )
        flagged += [row["same"] for row in group if {row["a"], row["b"]} in pairs]
    true_positives, positive_count = sum(flagged), sum(row["same"] for row in rows)
    return (
        true_positives / len(flagged),
        true_positives / positive_count,
        2 * true_positives / (len(flagged) + positive_count),
    )


def _populate_graph(workspace):
    """Objects follow Zipf's law, so the first few entities are hubs."""
    rng = random.Random(5)
    names = [f"Site {number}" for number in range(EDGE_COUNT // 5)]
    weights = list(accumulate(1 / rank for rank in range(1, len(names) + 1)))
    header = {"source": "bench", "date": "2026-01-01"}
    workspace.propose(header | {"nodes": {"entity": [{"name": n, "type": "place"} for n in names]}})
    for start in range(0, EDGE_COUNT, 10_000):
        count = min(10_000, EDGE_COUNT - start)
        endpoints = rng.choices(names, k=count), rng.choices(names, cum_weights=weights, k=count)
        relations = [
            {"key": str(start + n), "subject": a, "predicate": "supplies", "object": b}
            | dict.fromkeys(("statement", "quote"), f"{a} supplies {b}")
            for n, (a, b) in enumerate(zip(*endpoints, strict=True))
        ]
        workspace.propose(header | {"nodes": {"relation": relations}})
    return names[:10] + rng.sample(names, 90)


def run_suite(bench):
    data_directory = SHARED / "data" / "labelled"
    for half, part in (
        ((None, "all rows"), (0, "half 0"), (1, "half 1")) if data_directory.is_dir() else ()
    ):
        rejection_rate, retention_rate = compute_grounding_scores(data_directory, half)
        yield Measurement(
            f"TekGen triples not in gold, stopped: {part}", rejection_rate * 100, "%", at_least=78
        )
        yield Measurement(
            f"TekGen gold triples, kept: {part}", retention_rate * 100, "%", at_least=93
        )
        precision, recall, f1 = compute_alias_scores(data_directory, half)
        note = f"precision {precision:.2f}, recall {recall:.2f}"
        pairwise_f1 = compute_alias_scores(data_directory, half, alone=True)[2]
        note += f"; F1 {pairwise_f1:.2f} with each pair alone"
        yield Measurement(f"Re-DocRED alias candidates: {part}", f1, "F1", at_least=0.68, note=note)
    key, directory = (
        generate_key(bench.directory / "extraction.key"),
        bench.allocate_workspace("extraction"),
    )
    Workspace.init(directory, "owner", key.public)
    with Workspace.open(directory, key=key) as workspace:
        workspace.set_general_schema()
        questions = [f"Who supplies {name}?" for name in _populate_graph(workspace)]
        first = measure_seconds(lambda: workspace.subgraph(questions[0]))
        times = [
            measure_seconds(lambda q=question: workspace.subgraph(q)) * 1000
            for question in questions
        ]
    label = f"2-hop subgraph of {EDGE_COUNT:,} edges, by socket"
    yield Measurement(f"{label}: median", compute_percentile(times, 0.5), "ms", at_most=50)
    yield Measurement(f"{label}: from hubs", compute_percentile(times[:10], 0.5), "ms", at_most=50)
    yield Measurement(f"{label}: first", first * 1000, "ms", note="it reads the names")
