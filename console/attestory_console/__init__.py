"""The user interfaces: the Textual console and the command line."""

import os

# Textual reads this on import. A slider step takes two frames, so a higher rate cuts latency.
os.environ.setdefault("TEXTUAL_FPS", "120")
