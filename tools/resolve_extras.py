"""Checks that pip can install each extra, and those that go together, from the package index alone.

uv reads no pip configuration, so local wheels cannot hide a conflict. Nothing is installed.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
TOGETHER = [["cuda", "torch"], ["cuda13", "torch"], ["cuda", "jax"]]


def resolves(extras: list[str]) -> bool:
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-config", str(PROJECT)]
    done = subprocess.run([*command, *(f"--extra={extra}" for extra in extras)], stdout=subprocess.DEVNULL)
    print(f".[{','.join(extras)}] {'does not resolve' if done.returncode else 'resolves'}", flush=True)
    return not done.returncode


if __name__ == "__main__":
    extras = tomllib.loads(PROJECT.read_text("utf-8"))["project"]["optional-dependencies"]
    verdicts = [resolves(chosen) for chosen in [*([extra] for extra in extras), *TOGETHER]]
    sys.exit(not all(verdicts))
