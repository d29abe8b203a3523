"""The append-only log's data structures and checks: entries, Merkle tree, checkpoints, proofs."""
