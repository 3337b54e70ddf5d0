"""Optional dependencies, and the one wording of how to install them."""

import importlib
from types import ModuleType

from armwright.errors import ArmwrightError


def missing_extra(extra: str, feature: str) -> str:
    """Armwright is on no package index, so a bare `armwright[extra]` could fetch someone else's code."""
    return (
        f'{feature} needs the {extra} extra. In a clone of Armwright, run pip install ".[{extra}]"; '
        f'or, with its git URL, pip install "armwright[{extra}] @ git+URL".'
    )


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    """An optional dependency, or the error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ArmwrightError(missing_extra(extra, feature)) from error
