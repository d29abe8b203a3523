"""Parsers return a value or a known error for any text, and serialized values round-trip."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import example, given
from hypothesis import strategies as st

from attestory.errors import BadInput, Invalidated
from attestory.fixtures.scenario import DEFAULT_START_TIME
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.merkle_tree import MerkleTree, hash_leaf
from attestory.ledger.proof import Proof
from attestory.queries.filter import FIELDS, join_arguments, parse_filter
from attestory.timestamps import format_display_time, format_timestamp, parse_duration, parse_time
from tests.properties.settings import make_settings

PRIVATE = Ed25519PrivateKey.from_private_bytes(bytes(32))
KEY = LogKey("example.org/log", PRIVATE.public_key().public_bytes_raw())
LINES = [b'{"seq":%d}' % seq for seq in range(11)]
TREE = MerkleTree()
TREE.extend([hash_leaf(line) for line in LINES])
SIGNED = Checkpoint(KEY.name, len(LINES), TREE.get_root(len(LINES)))
NOTE = SIGNED.sign_note(KEY, PRIVATE.sign)
PROOF = Proof(LINES[6], 6, TREE.prove_inclusion(6, len(LINES)), NOTE)

fragments = st.text(max_size=3) | st.sampled_from(
    ["\n", "\n\n", "=", " ", "— ", "+", "0", "9" * 30, "\0", "\u0663", "\u00b2", "\r"]
)


@st.composite
def mutated_text(draw, originals):
    text = draw(originals)
    for _ in range(draw(st.integers(1, 3))):
        index = draw(st.integers(0, len(text)))
        text = (
            text[:index] + draw(fragments) + text[index + draw(st.sampled_from([0, 1, 1, 4, 50])) :]
        )
    return text


def concatenated_text(*pieces):
    return st.lists(st.sampled_from(pieces) | fragments, max_size=7).map("".join)


@make_settings(200)
@given(mutated_text(st.just(NOTE)))
def test_mutated_checkpoint_is_rejected_or_equal(text):
    with suppress(BadInput, Invalidated):
        assert Checkpoint.parse_verified(text, KEY) == SIGNED


@make_settings(200)
@given(mutated_text(st.just(str(KEY))))
def test_mutated_key_is_rejected_or_equal(text):
    with suppress(BadInput):
        assert LogKey.parse(text) == KEY


@make_settings(200)
@given(mutated_text(st.just(str(PROOF))))
def test_mutated_proof_is_rejected_or_equivalent(text):
    with suppress(BadInput, Invalidated):
        proof = Proof.parse(text)
        assert (proof.verify_inclusion(KEY), proof.line, proof.index) == (SIGNED, LINES[6], 6)


hashes = st.binary(min_size=32, max_size=32)


@make_settings(50)
@given(st.binary(), st.integers(0, 2**63), st.lists(hashes), hashes)
def test_checkpoint_and_proof_round_trip(line, size, path, root):
    checkpoint = Checkpoint(KEY.name, size, root)
    proof = Proof(line, size, path, checkpoint.sign_note(KEY, PRIVATE.sign))
    assert (
        Proof.parse(str(proof)) == proof
        and Checkpoint.parse_verified(proof.note, KEY) == checkpoint
    )


TIMES = ("2026-11-04T12:03Z", "0001-01-01T00:00+05:00", "9999-12-31 23:59:59", "12:03", "2h ago")
times = mutated_text(st.sampled_from(TIMES)) | concatenated_text(
    "999999", "w", "1", "h", " ago", ":", "24", "now"
)


@make_settings(200)
@given(times)
def test_parse_time_returns_utc_or_rejects(text):
    with suppress(BadInput):
        parsed_time = parse_time(text, DEFAULT_START_TIME)
        assert (
            parsed_time.utcoffset() == timedelta(0)
            and parse_time(format_timestamp(parsed_time), DEFAULT_START_TIME) == parsed_time
        )
    with suppress(BadInput):
        assert parse_duration(text) >= timedelta(0)


@make_settings(100)
@given(st.datetimes(timezones=st.just(UTC)), st.datetimes(timezones=st.just(UTC)))
def test_timestamps_round_trip_and_sort_as_text(first, second):
    assert parse_time(format_display_time(first), DEFAULT_START_TIME) == first.replace(
        microsecond=0
    )
    assert (format_timestamp(first) < format_timestamp(second)) == (first < second)


values = concatenated_text(
    "a", "*", "%", "_", "\\", "'", ",", "..", "1", "9" * 16, ".5", "deny", "#", "30m"
)
names = st.sampled_from([*FIELDS, "case_id", "a.b", "a..", "a-", "é", "not:agent", "not:x"])
terms = st.tuples(names, values | times).map(":".join) | values | values.map('"{}"'.format)
filters = st.lists(terms, max_size=3)


@make_settings(200)
@given(filters)
def test_parse_filter_returns_terms_or_rejects(tokens):
    with suppress(BadInput):
        assert all(
            term.values for term in parse_filter(join_arguments(tokens), DEFAULT_START_TIME).terms
        )


def test_filter_and_negation_partition_entries(bank):
    bank.request_refund(a={"b": "%"})
    bank.request_refund(currency="EUR")
    size = bank.owner.status().size

    @make_settings(100)
    @given(terms.map(str.strip))
    @example("a..:b")
    def check_partition(term):
        with suppress(BadInput):
            match_count = bank.owner.timeline(term, limit=0).total
            if len(parse_filter(term, DEFAULT_START_TIME).terms) == len(term.split()) == 1:
                negation = term[4:] if term.startswith("not:") else f"not:{term}"
                assert match_count + bank.owner.timeline(negation, limit=0).total == size

    check_partition()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("9:00", DEFAULT_START_TIME), ("09:01", datetime(2026, 11, 3, 9, 1, tzinfo=UTC))],
)
def test_time_of_day_parses_as_latest_occurrence(text, expected):
    assert parse_time(text, DEFAULT_START_TIME) == expected
