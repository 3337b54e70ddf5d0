"""Crocoddyl on the reach problem. It runs in an interpreter of its own: see `benchmarks.optimal`.

Each line of input is a problem, as JSON, and is answered by a line.
"""

import json
import sys
import time


def build(path, frame, names, q0, goal, effort, steps, dt):
    import crocoddyl as cr
    import numpy as np
    import pinocchio as pin

    model = pin.buildModelFromUrdf(path)
    others = [i for i, name in enumerate(model.names) if i and name not in names]
    model = pin.buildReducedModel(model, others, pin.neutral(model))
    assert list(model.names)[1:] == names
    assert model.nq == model.nv, "a continuous joint"
    n, q0, goal = model.nv, np.array(q0), pin.SE3(np.array(goal))
    state, x0 = cr.StateMultibody(model), np.append(q0, np.zeros(n))
    holding = pin.computeGeneralizedGravity(model, model.createData(), q0).copy()

    def knot(pose, posture, torque, dt):
        costs = cr.CostModelSum(state, n)
        placement = cr.ResidualModelFramePlacement(state, model.getFrameId(frame), goal, n)
        terms = [
            (placement, np.repeat(pose, 3)),
            (cr.ResidualModelState(state, x0, n), np.repeat(posture, n)),
        ]
        for i, (residual, weights) in enumerate(terms):
            activation = cr.ActivationModelWeightedQuad(weights)
            costs.addCost(str(i), cr.CostModelResidual(state, activation, residual), 1.0)
        if torque:
            costs.addCost("tau", cr.CostModelResidual(state, cr.ResidualModelControl(state, holding)), torque)
        dynamics = cr.DifferentialActionModelFreeFwdDynamics(state, cr.ActuationModelFull(state), costs)
        action = cr.IntegratedActionModelEuler(dynamics, dt)
        if effort:
            action.u_lb, action.u_ub = -np.array(effort), np.array(effort)
        return action

    running, end = knot([100.0, 10.0], [0.1, 1.0], 1e-3, dt), knot([1e4, 1e3], [0.0, 10.0], 0.0, 0.0)
    problem = cr.ShootingProblem(x0, [running] * steps, end)
    problem.nthreads = 1
    solver = (cr.SolverBoxFDDP if effort else cr.SolverFDDP)(problem)
    solver.th_stop = 1e-9
    return solver, [x0] * (steps + 1), [holding] * steps


def answer(problem, iterations, rounds):
    solver, xs, us = build(**problem)
    times = []
    for _ in range(rounds):
        start = time.process_time()
        converged = solver.solve(xs, us, iterations, False, 1e-9)
        times.append(time.process_time() - start)
    tau = [u.tolist() for u in solver.us]
    return {
        "tau": tau,
        "converged": converged,
        "iterations": solver.iter,
        "time": min(times),
    }


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), flush=True)
