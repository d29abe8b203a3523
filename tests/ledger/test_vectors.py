"""The tree, notes and canonical JSON against other implementations' published vectors."""

import json
import struct
from base64 import b64decode

import pytest

from attestory.authority.statement import encode_canonical
from attestory.errors import BadInput, Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey, verify_note
from attestory.ledger.merkle_tree import (
    MerkleTree,
    check_consistency,
    check_inclusion,
    hash_leaf,
    hash_leaves,
)
from attestory.ledger.proof import Proof


@pytest.fixture
def vectors(shared_data):
    return shared_data / "vectors"


def build_tree(lines):
    tree = MerkleTree()
    tree.extend(hash_leaves(lines))
    return tree


def is_accepted(check, *arguments):
    try:
        check(*arguments)
    except Invalidated:
        return False
    return True


def read_cases(file):
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    assert {case["wantErr"] for case in rows} == {True, False}
    return [(case, [b64decode(h) for h in case["proof"] or ()]) for case in rows]


def iter_bit_flips(hashes):
    for index, value in enumerate(hashes):
        flipped = (int.from_bytes(value) ^ 1 << (index * 37 % 256)).to_bytes(32)
        yield [*hashes[:index], flipped, *hashes[index + 1 :]]


def test_roots_match_rfc6962(vectors):
    vector = json.loads((vectors / "rfc6962/tree.json").read_text())
    tree = build_tree(map(bytes.fromhex, vector["leaves_hex"]))
    assert [tree.get_root(size).hex() for size in range(9)] == vector["roots_hex_by_size"]


def test_inclusion_checks_match_upstream_vectors(vectors):
    for case, proof in read_cases(vectors / "rfc6962/inclusion.jsonl"):
        leaf, root = b64decode(case["leafHash"] or ""), b64decode(case["root"] or "")
        verdict = is_accepted(check_inclusion, leaf, case["leafIdx"], case["treeSize"], root, proof)
        assert verdict != case["wantErr"], case["file"]


def test_consistency_checks_match_upstream_vectors(vectors):
    for case, proof in read_cases(vectors / "rfc6962/consistency.jsonl"):
        old, new = b64decode(case["root1"] or ""), b64decode(case["root2"] or "")
        verdict = is_accepted(check_consistency, case["size1"], old, case["size2"], new, proof)
        assert verdict != case["wantErr"], case["file"]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 9, 21, 32, 33])
def test_proofs_verify_and_fail_with_flipped_bit(size):
    tree = build_tree(b"%d" % n for n in range(40))
    root = tree.get_root(size)
    for index in range(size):
        hashes = [tree.get_leaf(index), root, *tree.prove_inclusion(index, size)]
        check_inclusion(hashes[0], index, size, hashes[1], hashes[2:])
        for leaf, new_root, *path in iter_bit_flips(hashes):
            assert not is_accepted(check_inclusion, leaf, index, size, new_root, path)
        old = index + 1
        hashes = [tree.get_root(old), root, *tree.prove_consistency(old, size)]
        check_consistency(old, hashes[0], size, hashes[1], hashes[2:])
        for old_root, new_root, *path in iter_bit_flips(hashes):
            assert not is_accepted(check_consistency, old, old_root, size, new_root, path)


@pytest.mark.parametrize("step", [1, 2, 3, 5, 16])
def test_tree_roots_are_independent_of_batch_size(step):
    leaves, tree = [hash_leaf(b"%d" % n) for n in range(70)], MerkleTree()
    for start in range(0, 70, step):
        tree.extend(leaves[start : start + step])
    expected_tree = build_tree(b"%d" % n for n in range(70))
    assert [tree.get_root(size) for size in range(71)] == [
        expected_tree.get_root(size) for size in range(71)
    ]


def test_canonical_json_matches_rfc8785_vectors(vectors):
    inputs = sorted((vectors / "rfc8785/input").iterdir())
    assert inputs
    for file in inputs:
        expected = (vectors / "rfc8785/output" / file.name).read_bytes()
        assert encode_canonical(json.loads(file.read_bytes())) == expected
    for row in (vectors / "rfc8785/numbers.csv").read_text().split():
        bits, text = row.split(",")
        assert encode_canonical(struct.unpack(">d", int(bits, 16).to_bytes(8))[0]) == text.encode()


def test_canonical_json_encodes_floats_and_emoji_key():
    assert encode_canonical({"\ufb33": 1.0, "😂": 1e-7}) == '{"😂":1e-7,"\ufb33":1}'.encode()


@pytest.mark.parametrize("name", ["c2sp", "sumdb"])
def test_signed_note_verifies_unless_modified(vectors, name):
    key = LogKey.parse((vectors / f"signed-note/{name}.vkey").read_text())
    note = (vectors / f"signed-note/{name}.note").read_text("utf-8")
    assert note.startswith(verify_note(note, key) + "\n")
    with pytest.raises(Invalidated):
        verify_note("X" + note[1:], key)


def test_third_party_checkpoints_match_computed_tree(vectors):
    log = vectors / "tlog-tiles"
    key, bundle = LogKey.parse((log / "log.vkey").read_text()), log / "tile/entries/000.p/15"
    remaining, lines = bundle.read_bytes(), []
    while remaining:
        end = 2 + int.from_bytes(remaining[:2])
        lines, remaining = [*lines, remaining[2:end]], remaining[end:]
    tree = build_tree(lines)
    assert b"".join(map(tree.get_leaf, range(15))) == (log / "tile/0/000.p/15").read_bytes()
    for size in range(16):
        note = (log / f"checkpoint.{size}").read_text("utf-8")
        assert Checkpoint.parse_verified(note, key) == Checkpoint(
            key.name, size, tree.get_root(size)
        )
    proof = Proof(lines[3], 3, tree.prove_inclusion(3, 15), note)
    assert Proof.parse(str(proof)).verify_inclusion(key).size == 15


@pytest.mark.parametrize("text", ["", "a\n1\n", "a\n01\n" + "A" * 43 + "=\n\n— a AAAA\n", "\n\n—"])
def test_malformed_checkpoint_raises_bad_input(text):
    with pytest.raises(BadInput):
        Checkpoint.parse_unchecked(text)


@pytest.mark.parametrize("parse", [LogKey.parse, Checkpoint.parse_unchecked])
def test_invalid_utf_8_raises_bad_input(parse):
    root = "A" * 43 + "="
    for text in (f"a\udcff+00000000+{'A' * 44}", f"a\udcff\n1\n{root}\n\n— a AAAAAAAA\n"):
        with pytest.raises(BadInput):
            parse(text)
