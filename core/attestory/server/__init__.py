"""The ASGI server of a workspace: authentication, routes, metrics and background tasks."""
