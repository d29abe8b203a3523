"""The package version, which clients and servers compare."""

__version__ = "0.1.0"
