"""Render one hold, entry, belief or fault as a `Document`."""
