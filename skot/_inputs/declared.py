"""Declare a parameter's name, default and check in one line."""

from collections.abc import Callable, Iterable
from dataclasses import Field, field
from functools import partial
from typing import Any


def parameter(default: Any, check: Callable[..., Any], **options: Any) -> Any:
    """Return a dataclass field. ``check(value, name, **options)`` returns the plain value."""
    return field(default=default, metadata={"check": partial(check, **options)})


def checked_values(holder: Any, declared: Iterable[Field]) -> dict[str, Any]:
    """Check the attributes of ``holder`` that these fields declare a check for."""
    return {
        own.name: own.metadata["check"](getattr(holder, own.name), own.name)
        for own in declared
        if own.metadata
    }
