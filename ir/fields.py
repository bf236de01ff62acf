"""Converters for attrs fields."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    def as_tuple(items: Iterable[Any]) -> tuple[Any, ...]:
        """Converts as `tuple` does, with a signature that mypy can use for a converter."""

else:
    as_tuple = tuple
