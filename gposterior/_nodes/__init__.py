"""Nodes: where they come from, and what is known of their quality."""
