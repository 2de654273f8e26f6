"""The `gposterior` command."""
