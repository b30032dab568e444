"""A corpus: shards of records, and the manifest that says what they hold."""
