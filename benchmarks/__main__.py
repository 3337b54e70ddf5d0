"""Runs each module of this package that has `run() -> Iterator[Row]`, or those that are named."""

import importlib
import pkgutil
import platform
import sys

import armwright as aw
import benchmarks
from armwright.backends.llvm.jit import current_target
from benchmarks.harness import ROBOTS

names = [found.name for found in pkgutil.iter_modules(benchmarks.__path__) if found.name != "__main__"]
if not ROBOTS.is_dir():
    sys.exit(f"The benchmarks need the robots in {ROBOTS}.")
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"Unknown benchmark: {', '.join(unknown)}. The choices are: {', '.join(names)}.")

target = current_target()
print(
    f"{target.cpu}, {target.vector_width} lanes, {aw.get_threads()} cores, Python {platform.python_version()}"
)
for name in sys.argv[1:] or names:
    module = importlib.import_module(f"benchmarks.{name}")
    if hasattr(module, "run"):
        print(f"\n{name}: {module.__doc__.splitlines()[0]}")
        aw.set_threads(1)
        for row in module.run():
            print(row, flush=True)
