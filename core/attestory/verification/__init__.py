"""Verify a ledger against its checkpoints and outside evidence."""
