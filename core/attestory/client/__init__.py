"""The client: transports, server launch, pinning, and the method groups of `Workspace`."""
