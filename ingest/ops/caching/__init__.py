"""Keeping the elements of one pass for later ones, in memory or in a file."""
