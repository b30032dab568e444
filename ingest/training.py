"""Random access to records."""

__all__: list[str] = []
