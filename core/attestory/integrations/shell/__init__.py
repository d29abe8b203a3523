"""Find the effects of a shell script without running it."""
