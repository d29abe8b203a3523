"""Persistence: the DuckDB and PostgreSQL logs, the key store, locks and export files."""
