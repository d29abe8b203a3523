"""Typed results as Rich text, for the CLI and the console.

Each function in `details` fills a `Document` for the console, unless it is given the
`PrintedDocument` that a command prints.
"""
