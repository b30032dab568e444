"""A base for abstract classes whose instances are told apart in hot paths."""

from __future__ import annotations

from abc import ABCMeta


class _PlainChecks(ABCMeta):
    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class Abstract(metaclass=_PlainChecks):
    """As `abc.ABC`, without the virtual subclasses that make `isinstance` slow."""

    __slots__ = ()
