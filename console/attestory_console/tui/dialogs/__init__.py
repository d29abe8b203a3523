"""Modal dialogs that open over the panes."""
