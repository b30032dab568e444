"""The datasets that read CSV and fixed-length records."""

__all__: list[str] = []
