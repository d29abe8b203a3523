"""The RDF projection of the ledger. It is for queries only, and no verdict depends on it."""
