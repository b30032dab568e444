"""Calling a function once for a whole chunk, where nothing can tell that from a call for each."""
