"""Read-only queries over the ledger: views, filters, the timeline, explanations and replay."""
