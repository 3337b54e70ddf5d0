"""Compiles LLVM IR for a CPU, and loads it into this process."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import llvmlite.binding as llvm

from armwright.errors import unknown_name
from armwright.forking import hold_over_forks

compile_lock = threading.RLock()
hold_over_forks(compile_lock)


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_width: int  # numbers
    real: str = "double"  # the type of the arithmetic
    level: int = 2  # of optimisation

    def unoptimised(self) -> Target:
        return replace(self, level=0)

    def in_float32(self) -> Target:
        return replace(self, vector_width=2 * self.vector_width, real="float")

    def machine(self) -> Any:
        _initialise()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, self.level, "pic", "small", jit=True)


@functools.cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def current_target() -> Target:
    """This CPU, or the narrower level that the environment variable ARMWRIGHT_CPU names."""
    return _target(os.environ.get("ARMWRIGHT_CPU", "host"))


@functools.cache
def _target(name: str) -> Target:
    triple = llvm.get_process_triple()
    if "windows" in triple:
        triple += "-elf"  # the only object format that LLVM's loader takes there
    features = llvm.get_host_cpu_features()
    width = 8 if features.get("avx512f") else 4 if features.get("avx2") else 2
    targets = {"host": Target(triple, llvm.get_host_cpu_name(), features.flatten(), width)}
    if features.get("avx2"):
        targets["avx2"] = Target(triple, "x86-64-v3", "", 4)
    targets["baseline"] = Target(triple, "x86-64" if triple.startswith("x86_64") else "generic", "", 2)
    if name not in targets:
        raise unknown_name("ARMWRIGHT_CPU", name, targets)
    return targets[name]


def parse(ir: str, target: Target) -> Any:
    """Functions in `ir` take the target's tuning from the attribute group #0."""
    # Tuning for the very CPU adds a scheduling pass that doubles the time to compile and gains nothing. Arm's
    # generic tuning has that pass too, and spills more than one for a core that runs out of order.
    tuning = "apple-m1" if target.triple.startswith(("aarch64", "arm64")) else "generic"
    header = f'target triple = "{target.triple}"\nattributes #0 = {{ "tune-cpu"="{tuning}" }}\n'
    # A context of its own lets LLVM free the module's types and constants with it.
    module = llvm.parse_assembly(header + ir, llvm.create_context())
    module.verify()
    return module


class MachineCode:
    """One compiled function. Its address is valid for as long as this object lives."""

    def __init__(self, ir: str, name: str, target: Target) -> None:
        """Python drops a Ctrl-C that falls in a finaliser, so llvmlite's never run on the main thread."""
        main = threading.main_thread()
        with compile_lock:
            if threading.current_thread() is main and main.is_alive():
                with ThreadPoolExecutor(1) as other:
                    self.address = other.submit(self._load, ir, name, target).result()
            else:
                self.address = self._load(ir, name, target)

    def _load(self, ir: str, name: str, target: Target) -> int:
        for owner in [owner for owner in _engines if owner() is None]:
            _engines.pop(owner).close()
        # llvmlite's memory manager keeps code and constants together, as the small code model needs.
        engine = llvm.create_mcjit_compiler(parse(ir, target), target.machine(), use_lmm=True)
        engine.finalize_object()
        _engines[weakref.ref(self)] = engine
        return engine.get_function_address(name)


_engines: dict[weakref.ref[MachineCode], Any] = {}  # each is freed at the next compile after its owner dies
