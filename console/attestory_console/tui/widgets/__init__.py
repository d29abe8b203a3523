"""Widgets used by the panes and dialogs."""
