"""Finding out what files hold."""

__all__: list[str] = []
