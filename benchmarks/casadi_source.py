"""Writes Pinocchio's dynamics as C. It runs in an interpreter of its own: see `benchmarks.generated`."""

import sys


def write(urdf, folder):
    import casadi
    import pinocchio as pin
    from pinocchio import casadi as symbolic

    model = symbolic.Model(pin.buildModelFromUrdf(urdf))
    state = [casadi.SX.sym(name, model.nv) for name in ("q", "qd", "x")]
    generator = casadi.CodeGenerator("peer.c")
    for name, algorithm in (("inverse_dynamics", symbolic.rnea), ("forward_dynamics", symbolic.aba)):
        result = casadi.cse(algorithm(model, model.createData(), *state))
        generator.add(casadi.Function(name, state, [casadi.densify(result)]))
    generator.generate(f"{folder}/")


if __name__ == "__main__":
    write(*sys.argv[1:])
