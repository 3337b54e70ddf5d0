"""Runs each module of this package that has `run() -> Iterator[Row]`, or those that are named."""

import importlib
import pkgutil
import platform
import sys
from pathlib import Path

import armwright as aw
import benchmarks
from armwright.backends.llvm.jit import current_target
from benchmarks.harness import FILES, ROBOTS

names = [found.name for found in pkgutil.iter_modules(benchmarks.__path__) if found.name != "__main__"]
chosen = [word for word in sys.argv[1:] if Path(word) not in FILES]
if not ROBOTS.is_dir():
    sys.exit(f"The benchmarks need the robots in {ROBOTS}.")
if unknown := set(chosen) - set(names):
    sys.exit(f"Unknown benchmark: {', '.join(unknown)}. The choices are: {', '.join(names)}.")

target = current_target()
print(
    f"{target.cpu}, {target.vector_width} lanes, {aw.get_threads()} cores, Python {platform.python_version()}"
)
for name in chosen or names:
    module = importlib.import_module(f"benchmarks.{name}")
    if hasattr(module, "run"):
        print(f"\n{name}: {module.__doc__.splitlines()[0]}")
        aw.set_threads(1)
        for row in module.run():
            print(row, flush=True)
