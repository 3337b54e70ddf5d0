"""A forked child has only the thread that forked, so a lock that another one held would never be released."""

from __future__ import annotations

import functools
import os
import sys
import threading


def hold_over_forks(lock: threading.RLock) -> None:
    """A fork waits for the lock, so that no child inherits what it guards in mid-change."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _unlock_cached_properties() -> None:
    """In Python 3.11 each has one lock for all instances, which is held while any value is computed."""
    for name, module in list(sys.modules.items()):
        if name.startswith("armwright."):
            for owner in [x for x in vars(module).values() if isinstance(x, type)]:
                for member in vars(owner).values():
                    if isinstance(member, functools.cached_property):
                        vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12) and hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_cached_properties)
