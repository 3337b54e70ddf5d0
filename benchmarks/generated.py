"""Our exported C, calls and batches beside code that CasADi generates from Pinocchio's algorithms.

Pinocchio's CasADi bindings are on conda-forge alone. CASADI_PYTHON names an interpreter that has them.
"""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import armwright as aw
from benchmarks.harness import Row, race
from benchmarks.peers import ARMS, load_arm

STATES = 4096
_METHODS = ("inverse_dynamics", "forward_dynamics")
_BUILD = "gcc -O3 -march=native -shared -fPIC -fno-semantic-interposition loop.c ours.c peer.c -lm -o loop.so"
# In a file of their own, so that neither function is inlined.
_LOOPS = """
int {method}(const double **, double **, long long *, double *, int);
void peer_loop_{method}(const double *q, const double *qd, const double *x, double *out) {{
    for (int i = 0; i < {size}; i += {dof}) {{
        const double *arguments[] = {{q + i, qd + i, x + i}};
        double *results[] = {{out + i}};
        {method}(arguments, results, 0, 0, 0);
    }}
}}
void ours_loop_{method}(const double *q, const double *qd, const double *x, double *out) {{
    for (int i = 0; i < {size}; i += {dof}) ours_{method}(q + i, qd + i, x + i, out + i);
}}
"""


def run():
    if python := os.environ.get("CASADI_PYTHON"):
        for folder in ARMS:
            yield from _arm(folder, python)


def _built(arm, python):
    robot = arm.robot.rigid()
    loops = (_LOOPS.format(method=x, size=STATES * robot.dof, dof=robot.dof) for x in _METHODS)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "arm.urdf").write_text(arm.urdf, encoding="utf-8")
        Path(scratch, "loop.c").write_text(f'#include "ours.h"\n{"".join(loops)}')
        aw.export_c(robot, scratch, name="ours", functions=_METHODS)
        script = Path(__file__).with_name("casadi_source.py")
        subprocess.run([python, "-I", script, "arm.urdf", "."], cwd=scratch, check=True)
        subprocess.run(_BUILD.split(), cwd=scratch, check=True)
        return ctypes.CDLL(str(Path(scratch, "loop.so")))


def _arm(folder, python):
    arm = load_arm(folder)
    robot, library = arm.robot.rigid(), _built(arm, python)
    assert robot.joint_names == tuple(arm.pinocchio.names[1:])
    *batch, out = np.random.default_rng(0).uniform(-1.5, 1.5, (4, STATES, robot.dof))
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in (*batch, out)]
    names = dict(zip(("q", "qd", "x"), (x[0] for x in batch), strict=True)) | locals()
    for method in _METHODS:
        expected = getattr(robot, method)(*batch)
        for side in ("peer", "ours"):
            out[:] = np.nan
            getattr(library, f"{side}_loop_{method}")(*pointers)
            np.testing.assert_allclose(out, expected, rtol=0, atol=1e-9 * np.abs(expected).max())
        loops = [f"library.{side}_loop_{method}(*pointers)" for side in ("peer", "ours")]
        *many, call = race([*loops, f"robot.{method}(*batch)", f"robot.{method}(q, qd, x)"], names)
        peer, exported, batched = np.divide(many, STATES)
        yield Row(f"{folder}: {method}, exported C", exported, "CasADi, in C", peer, 2)
        yield Row(f"{folder}: {method}, a call from Python", call, "CasADi, in C", peer)
        yield Row(f"{folder}: {method}, per state of {STATES}", batched, "CasADi, in C", peer, 10)
