"""The entry type registry, the fold, and snapshots of its result."""
