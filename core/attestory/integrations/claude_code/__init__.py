"""The Claude Code hook. It runs twice for every tool call, so it imports little."""
