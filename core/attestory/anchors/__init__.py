"""Anchors: external stores from which the ledger's operator cannot remove a checkpoint."""
