"""A Riccati sweep in traced NumPy beside the same in plain C, a tree search, look-ups, and float32."""

import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import armwright as aw
from armwright.backends import Compiled
from armwright.backends.c import Slot, statements
from armwright.mechanics.dynamics import inverse_dynamics
from armwright.trace import Argument, local_table, row, scan, set_row, trace, where
from benchmarks.harness import Row, race

_STATES, _INPUTS, _STEPS = 14, 7, 50
_BUILD = "gcc -O3 -march=native -shared -fPIC sweep.c -lm -o sweep.so"
# Fixed sizes, rows padded with zeros to whole vectors, and products that keep two rows in registers. GCC's
# loop vectoriser picks the wrong loops here and triples the time; without it, it vectorises along the rows.
_SWEEP = """
#include <math.h>
#include <string.h>
enum { N = 14, M = 7, T = 50, NP = 16, MP = 8 };
#define EACH(i, n) for (int i = 0; i < (n); ++i)
#define ALIGNED __attribute__((aligned(64)))
#define PRODUCT(out, rows, inner, columns, start, left, right) \\
    for (int top = 0; top < rows; top += 2) { \\
        int i, next = top + 1 < rows ? top + 1 : top; \\
        double s[columns], t[columns], a, b; \\
        i = top; EACH(j, columns) s[j] = start; \\
        i = next; EACH(j, columns) t[j] = start; \\
        EACH(k, inner) { \\
            i = top, a = left, i = next, b = left; \\
            EACH(j, columns) s[j] += a * right[k][j], t[j] += b * right[k][j]; \\
        } \\
        EACH(j, columns) out[top][j] = s[j]; \\
        EACH(j, columns) out[next][j] = t[j]; \\
    }
void sweep(const double *a, const double *b, const double *q, const double *r, const double *x0,
           double *out) {
    double A[N][NP] ALIGNED = {0}, B[N][MP] ALIGNED = {0}, Q[N][NP] ALIGNED = {0}, R[M][MP] ALIGNED = {0};
    double P[N][NP] ALIGNED, AP[N][NP] ALIGNED, BP[M][NP] ALIGNED, Qxx[N][NP] ALIGNED, Qux[M][NP] ALIGNED;
    double Quu[M][MP] ALIGNED, gains[T][M][NP] ALIGNED, L[M][M], inverse[M], x[N], u[M], next[N];
    EACH(i, N) EACH(j, N) A[i][j] = a[i * N + j], Q[i][j] = q[i * N + j];
    EACH(i, N) EACH(j, M) B[i][j] = b[i * M + j];
    EACH(i, M) EACH(j, M) R[i][j] = r[i * M + j];
    memcpy(P, Q, sizeof P);
    for (int t = T - 1; t >= 0; --t) {
        double (*K)[NP] = gains[t];
        PRODUCT(AP, N, N, NP, 0, A[k][i], P)
        PRODUCT(Qxx, N, N, NP, Q[i][j], AP[i][k], A)
        PRODUCT(BP, M, N, NP, 0, B[k][i], P)
        PRODUCT(Quu, M, N, MP, R[i][j], BP[i][k], B)
        PRODUCT(Qux, M, N, NP, 0, BP[i][k], A)
        EACH(j, M) for (int i = j; i < M; ++i) {
            double sum = Quu[i][j];
            EACH(k, j) sum -= L[i][k] * L[j][k];
            if (i == j) inverse[j] = 1 / sqrt(sum);
            L[i][j] = sum * inverse[j];
        }
        EACH(i, M) {
            double sum[NP] ALIGNED;
            EACH(j, NP) sum[j] = -Qux[i][j];
            EACH(k, i) EACH(j, NP) sum[j] -= L[i][k] * K[k][j];
            EACH(j, NP) K[i][j] = sum[j] * inverse[i];
        }
        for (int i = M - 1; i >= 0; --i) {
            double sum[NP] ALIGNED;
            EACH(j, NP) sum[j] = K[i][j];
            for (int k = i + 1; k < M; ++k) EACH(j, NP) sum[j] -= L[k][i] * K[k][j];
            EACH(j, NP) K[i][j] = sum[j] * inverse[i];
        }
        PRODUCT(AP, N, M, NP, Qxx[i][j], Qux[k][i], K)
        EACH(i, N) EACH(j, N) P[i][j] = 0.5 * (AP[i][j] + AP[j][i]);
    }
    memcpy(x, x0, sizeof x);
    EACH(t, T) {
        EACH(i, M) { u[i] = 0; EACH(j, N) u[i] += gains[t][i][j] * x[j]; }
        EACH(i, N) next[i] = 0;
        EACH(i, N) { EACH(j, N) next[i] += A[i][j] * x[j]; EACH(j, M) next[i] += B[i][j] * u[j]; }
        memcpy(x, next, sizeof x);
    }
    memcpy(out, x, sizeof x);
}
"""


def riccati(_, A, B, Q, R, x0):
    """The last state under the finite-horizon LQR."""
    gains = local_table(_STEPS, (_INPUTS, _STATES))

    def backward(P, i):
        Qxx, Quu, Qux = Q + A.T @ P @ A, R + B.T @ P @ B, B.T @ P @ A
        L = np.linalg.cholesky(Quu)
        K = -np.linalg.solve(L.T, np.linalg.solve(L, Qux))
        set_row(gains, _STEPS - 1 - i, K)
        P = Qxx + Qux.T @ K
        return 0.5 * (P + P.T), None, False

    def forward(x, K):
        return A @ x + B @ (K @ x), None, False

    scan(backward, Q, _STEPS)
    return scan(forward, x0, gains)[0]


def grow(_, count):
    """Joins each new point to its nearest in a tree, and returns the last one's parent."""
    points = local_table(100_000, 7)

    def add(_, n):
        new = np.sin(n * np.arange(1.0, 8.0))

        def nearer(best, i):
            gap = row(points, i) - new
            return where(gap @ gap < best[1], np.array([i, gap @ gap]), best), None, False

        parent = scan(nearer, np.array([0.0, np.inf]), n + 1)[0][0]
        set_row(points, n + 1, new)
        return parent, None, False

    return scan(add, 0.0, count)[0]


def _in_c(source, values, flags=""):
    """A call of the C function `sweep`, and the array that it fills."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.c").write_text(source)
        subprocess.run([*_BUILD.split(), *flags.split()], cwd=folder, check=True)
        function = ctypes.CDLL(str(Path(folder, "sweep.so"))).sweep
    out = np.zeros(_STATES)
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in (*values, out)]
    return lambda: function(*pointers), out


def _first_call(compiled, *values):
    start = time.perf_counter()
    compiled(*values)
    return time.perf_counter() - start


def _sweeps():
    rng = np.random.default_rng(0)
    A, B = np.eye(_STATES) + 0.05 * rng.normal(size=(_STATES,) * 2), 0.1 * rng.normal(size=(_STATES, _INPUTS))
    values = A, B, np.eye(_STATES), np.eye(_INPUTS), rng.normal(size=_STATES)
    arguments = [Argument(name, x.shape) for name, x in zip("ABQRx", values, strict=True)]
    compiled = Compiled(riccati, None, arguments)
    yield Row("Riccati, 50 steps of 14 states: first call", _first_call(compiled, *values), target=2.0)

    program = trace(lambda *x: riccati(None, *x), arguments)
    body = "\n".join(statements(program, [Slot(a.name) for a in arguments], [Slot("out")]))
    head = "".join(f"const double *{a.name}, " for a in arguments)
    exported, exported_out = _in_c(f"#include <math.h>\nvoid sweep({head}double *out) {{\n{body}\n}}", values)
    plain, plain_out = _in_c(_SWEEP, values, "-fno-tree-loop-vectorize")
    starts = rng.normal(size=(64, _STATES))
    names = {"f": compiled, "values": values, "plain": plain, "exported": exported}
    names["batch"] = *(np.array([x] * len(starts)) for x in values[:4]), starts
    ours, peer, as_c, batch = race(["f(*values)", "plain()", "exported()", "f(*batch)"], names)
    for result in (compiled(*values), plain_out, exported_out):
        np.testing.assert_allclose(result, riccati(None, *values), atol=1e-10)
    yield Row("Riccati: one sweep and a forward pass", ours, "plain C", peer, 1 / 1.5)
    yield Row("Riccati: the same, exported as C", as_c, "plain C", peer)
    yield Row("Riccati: each of a batch of 64", batch / len(starts), "plain C", peer)


def _in_float32():
    model, arguments = aw.load("panda").model, [Argument(name, (7,)) for name in ("q", "qd", "qdd")]
    names = {x: Compiled(inverse_dynamics, model, arguments, dtype=x) for x in ("float32", "float64")}
    names["states"] = tuple(np.random.default_rng(0).normal(size=(3, 1000, 7)))
    narrow, wide = race(["float32(*states)", "float64(*states)"], names)
    yield Row("Inverse dynamics in float32: each of 1,000 states", narrow / 1000, "float64", wide / 1000)


class _Own(aw.Controller):
    def step(self, memory, state, ref, dt):
        J, M = self.robot.jacobian(state.q), self.robot.mass_matrix(state.q)
        inertia = np.linalg.inv(J @ np.linalg.solve(M, J.T) + 1e-3 * np.eye(6))
        spring = J.T @ inertia @ J @ (100 * (ref.q - state.q))
        return spring - M @ (20 * state.qd) + self.robot.gravity_torque(state.q), memory


def _own_law():
    """A user's law is traced again before each run."""
    robot, q = aw.load("panda"), np.array([0, -0.5, 0, -2, 0, 1.5, 0.7])
    names = {"aw": aw, "robot": robot, "move": aw.quintic(q, q + 0.1, 0.05)}
    names |= {"own": _Own(robot), "built_in": aw.ComputedTorque(robot)}
    own, built_in = race([f"aw.simulate(robot, {law}, move)" for law in ("own", "built_in")], names)
    return Row("simulate 50 steps of an unchanged user's law", own, "a built-in law", built_in)


def run():
    yield _own_law()
    yield from _sweeps()
    yield from _in_float32()

    tree = Compiled(grow, None, [Argument("count", ())])
    yield Row("Tree with room for 100,000 nodes: first call", _first_call(tree, 1.0))
    for count, seconds in zip((10, 1000), race(["f(10.0)", "f(1000.0)"], {"f": tree}), strict=True):
        yield Row(f"Tree: {count:,} nodes, each joined to its nearest", seconds)

    knots = np.linspace(0.0, 1.0, 10_000)
    lookup = Compiled(lambda table, x: np.interp(x, *table), (knots, knots**2), [Argument("x", ())])
    yield Row("np.interp in 10,000 entries: first call", _first_call(lookup, 0.3))
    ours, peer = race(
        ["f(0.3)", "interp(0.3, x, y)"], {"f": lookup, "interp": np.interp, "x": knots, "y": knots**2}
    )
    np.testing.assert_allclose(lookup(0.3), np.interp(0.3, knots, knots**2))
    yield Row("np.interp in 10,000 entries", ours, "NumPy", peer)
