"""Writing records and corpora, and reading a corpus back."""

__all__: list[str] = []
