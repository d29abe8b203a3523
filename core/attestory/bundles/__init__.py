"""Evidence bundles: selected entries, the authority behind them, their proofs and a report."""
