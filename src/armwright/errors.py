"""The exceptions and the warning that Armwright raises, and the wording that their messages share."""

import difflib
import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType

_MOST_CHOICES_LISTED = 40


class ArmwrightError(Exception):
    """Base of every error that Armwright raises on purpose."""


class InputError(ArmwrightError, ValueError):
    """An argument or option is not valid."""


class CallError(InputError, TypeError):
    """A method was called with arguments that do not fit its signature."""


class DescriptionError(InputError):
    """A robot description is broken, or holds something that cannot be modelled."""


class SingularError(InputError):
    """A matrix that the result depends on has no inverse."""


class DivergenceError(ArmwrightError):
    """A simulation ran away."""


class ArmwrightWarning(UserWarning):
    """The work went on, but the user should know how."""


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def did_you_mean(name: object, choices: Iterable[str], most: int = 3) -> str:
    """A sentence with the near matches, to follow another; empty if there are none."""
    spelling = {choice.casefold(): choice for choice in choices}
    near = [spelling[match] for match in difflib.get_close_matches(str(name).casefold(), spelling, most)]
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with near matches and the valid names."""
    names = list(choices)
    hint = did_you_mean(name, names)
    shown = ", ".join(names[:_MOST_CHOICES_LISTED]) or "none"
    if len(names) > _MOST_CHOICES_LISTED:
        shown += f" and {len(names) - _MOST_CHOICES_LISTED} more"
    return InputError(f"Unknown {kind} {name!r}.{hint} The choices are: {shown}.")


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
