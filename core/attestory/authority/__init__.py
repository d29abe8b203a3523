"""Identity and delegation: people, keys, agents, signed statements and mandates."""
