"""Publish verified entries to external stores. No verdict depends on published data.

The names below are its interface for front ends. Each is imported on first use.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

lazy from attestory.publish.publisher import Publisher, TargetStatus
lazy from attestory.publish.target import TargetAddress
