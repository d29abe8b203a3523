"""The engine of an open workspace: its files, its writer and the thread that owns them."""
