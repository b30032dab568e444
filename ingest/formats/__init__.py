"""File and record formats: from bytes to chunks and back. Knows no plan."""
