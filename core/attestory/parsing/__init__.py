"""Strict YAML and JSON, tables, and input limits."""
