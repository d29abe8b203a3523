"""The checks that the memory gate runs on each item."""
