"""Holds, and the votes that resolve them."""
