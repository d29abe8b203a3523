"""Console actions that are available from every pane."""
