"""The plan nodes, a family to a file."""
