"""The Merkle tree of RFC 6962, section 2.1, with proofs and the checks of RFC 9162."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from struct import iter_unpack

from attestory.errors import Invalidated

HASH_BYTES = 32


def hash_leaf(line: bytes) -> bytes:
    return sha256(b"\0" + line).digest()


def hash_leaves(lines: Iterable[bytes]) -> list[bytes]:
    """Return `hash_leaf` of each line, without copying a line to prepend the prefix."""
    new_hasher, leaves = sha256(b"\0").copy, []
    for line in lines:
        hasher = new_hasher()
        hasher.update(line)
        leaves.append(hasher.digest())
    return leaves


def hash_node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def _get_split_size(size: int) -> int:
    """Return the largest power of two below `size`."""
    return 1 << ((size - 1).bit_length() - 1)


class MerkleTree:
    """A Merkle tree that stores 64 bytes per leaf.

    Level k concatenates the hashes of all complete subtrees of 2**k leaves.
    """

    def __init__(self) -> None:
        self._levels = [bytearray() for _ in range(64)]

    def __len__(self) -> int:
        return len(self._levels[0]) // HASH_BYTES

    def extend(self, leaves: Sequence[bytes]) -> None:
        """Append `leaves`. An item may be the concatenation of several leaf hashes."""
        new_hashes = b"".join(leaves)
        for level in self._levels:
            if not new_hashes:
                break
            unpaired = bytes(level[-HASH_BYTES:]) if len(level) // HASH_BYTES % 2 else b""
            level += new_hashes
            nodes = unpaired + new_hashes
            pairs = iter_unpack("64s", nodes[: len(nodes) - len(nodes) % (2 * HASH_BYTES)])
            new_hashes = b"".join([sha256(b"\1" + pair).digest() for (pair,) in pairs])

    def get_leaf(self, index: int) -> bytes:
        return self._hash_subtree(index, index + 1)

    def get_root(self, size: int) -> bytes:
        """Return the root hash of the first `size` leaves."""
        return self._hash_subtree(0, size) if size else sha256().digest()

    def _hash_subtree(self, start: int, end: int) -> bytes:
        size = end - start
        if size & (size - 1):
            middle = start + _get_split_size(size)
            return hash_node(self._hash_subtree(start, middle), self._hash_subtree(middle, end))
        offset = start // size * HASH_BYTES
        return bytes(self._levels[size.bit_length() - 1][offset : offset + HASH_BYTES])

    def prove_inclusion(self, index: int, size: int) -> list[bytes]:
        """PATH of section 2.1.1, from the leaf upwards."""
        proof, start, end = [], 0, size
        while end - start > 1:
            middle = start + _get_split_size(end - start)
            if index < middle:
                proof.append(self._hash_subtree(middle, end))
                end = middle
            else:
                proof.append(self._hash_subtree(start, middle))
                start = middle
        return proof[::-1]

    def prove_consistency(self, old_size: int, size: int) -> list[bytes]:
        """PROOF of section 2.1.2, for 0 < old_size <= size."""
        proof, start, end = [], 0, size
        while end != old_size:
            middle = start + _get_split_size(end - start)
            if old_size <= middle:
                proof.append(self._hash_subtree(middle, end))
                end = middle
            else:
                proof.append(self._hash_subtree(start, middle))
                start = middle
        if start:  # otherwise this subtree is the old tree, whose root the verifier has
            proof.append(self._hash_subtree(start, end))
        return proof[::-1]


def _compute_roots(
    index: int, last_index: int, node_digest: bytes, proof: Sequence[bytes]
) -> tuple[bytes, bytes]:
    """Apply `proof` to `node_digest`, which is at `index` in a level that ends at `last_index`.

    Returns the root of the tree that ends at `index`, and the root of the complete tree.
    """
    prefix_root = full_root = node_digest
    for sibling in proof:
        if last_index == 0 or len(sibling) != HASH_BYTES:
            raise Invalidated("the proof has an extra or malformed hash")
        if index % 2 or index == last_index:
            prefix_root, full_root = hash_node(sibling, prefix_root), hash_node(sibling, full_root)
            while index % 2 == 0:  # a last node with no right sibling moves up unchanged
                index, last_index = index >> 1, last_index >> 1
        else:
            full_root = hash_node(full_root, sibling)
        index, last_index = index >> 1, last_index >> 1
    if last_index:
        raise Invalidated("the proof is too short")
    return prefix_root, full_root


def check_inclusion(
    leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    """RFC 9162, section 2.1.3.2."""
    if not 0 <= index < size or len(leaf) != HASH_BYTES:
        raise Invalidated(f"a tree of {size} entries has no such entry at {index}")
    if _compute_roots(index, size - 1, leaf, proof)[1] != root:
        raise Invalidated("the proof does not lead to the checkpoint's root")


def check_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    """RFC 9162, section 2.1.4.2."""
    if not 0 < old_size <= size:
        raise Invalidated(f"a tree of {size} entries does not extend one of {old_size}")
    if old_size == size:
        computed_roots = None if proof else (old_root, old_root)
    else:
        index, last_index = old_size - 1, size - 1
        while index % 2:
            index, last_index = index >> 1, last_index >> 1
        hashes = list(proof) if index else [old_root, *proof]
        computed_roots = (
            _compute_roots(index, last_index, hashes[0], hashes[1:]) if hashes else None
        )
    if computed_roots != (old_root, root):
        raise Invalidated(f"the tree of {size} entries does not extend the one of {old_size}")
