"""Building the exported ROS 2 package against the mocks, and the simulated arm that its drivers move."""

from pathlib import Path

import numpy as np
from c_support import run

import armwright as aw
from armwright.backends.precision import DOUBLE
from armwright.export.text import c_array

DRIVERS, MOCKS = (Path(__file__).parent / "export" / name for name in ("drivers", "mocks"))
ARMS = {
    "panda": lambda: (aw.load("panda"), [0, 0, 0, -1.6, 0, 1.8, 0], [0.5, 0.4, -0.3, -1.9, 0.4, 2.2, 0.6]),
    "ur5e": lambda: (aw.load("ur5e"), [0, -1.4, 1.2, -1.5, -1.5, 0], [0.5, -1.0, 0.8, -1.2, -1.1, 0.6]),
}


class Sensing(aw.CartesianImpedance):
    """It is 0.2 s early, and adds the wanted wrench."""

    preview, exerts_wrench = (0.0, 0.2), True

    def step(self, memory, state, ref, dt):
        early = aw.Reference(ref.ahead.q[1], ref.ahead.qd[1], ref.ahead.qdd[1])
        tau, memory = super().step(memory, state, early, dt)
        return tau + ref.wrench @ self.robot.jacobian(state.q), memory


LAWS = {
    "computed_torque": aw.ComputedTorque,
    "joint_impedance": aw.JointImpedance,
    "mpc": aw.MPC,
    "filter": lambda robot: aw.SafetyFilter(robot, clearance=aw.Clearance(robot)),
    "sensing": lambda robot: Sensing(
        robot, stiffness=[500, 500, 500, 30, 30, 30], inertia=[5, 5, 5, 0.2, 0.2, 0.2]
    ),
}
PAYLOAD = [2.0, 0.02, -0.01, 0.06, 0.004, 0.001, 0.0, 0.005, 0.0, 0.003]


def write_plant(robot, folder, home, away):
    """What drivers/arm.hpp includes. Returns the object files to link."""
    xx, xy, xz, yy, yz, zz = PAYLOAD[4:]
    laden = robot.with_payload(
        PAYLOAD[0], com=PAYLOAD[1:4], inertia=[[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]
    )
    dynamics = ["forward_dynamics", "gravity_torque"]
    aw.export_c(robot, folder, "plant", functions=[*dynamics, "pose", "jacobian"])
    aw.export_c(laden, folder, "laden", functions=dynamics)
    run("gcc", "-c", "plant.c", "laden.c", cwd=folder)

    driver = robot.description.driver
    numbers = {"kDt": driver.period or 1e-3, "kEffortRate": np.min(driver.effort_rate or np.inf)}
    vectors = {"kHome": home, "kAway": away, "kMost": robot.limits.upper, "kTopSpeed": robot.limits.velocity}
    lines = [f"constexpr double {name} = {DOUBLE.literal(float(x))};" for name, x in numbers.items()]
    lines += [f"constexpr Vector {name} = {c_array(x, DOUBLE)};" for name, x in vectors.items()]
    lines += [f"constexpr std::array<double, 10> kPayload = {c_array(PAYLOAD, DOUBLE)};\n"]
    (folder / "facts.hpp").write_text("\n".join(lines))
    return [folder / "plant.o", folder / "laden.o"]


def cmake(package, build, distribution, flags, *options):
    """Builds and installs the package by its own CMakeLists.txt. Returns the options that link to it."""
    options += tuple(f"-DCMAKE_{language}_FLAGS={' '.join(flags)}" for language in ("C", "CXX"))
    options += (f"-DCMAKE_PROJECT_INCLUDE={MOCKS / 'packages.cmake'}", f"-DDISTRIBUTION={distribution}")
    run("cmake", "-S", package, "-B", build, *options, "-DCMAKE_BUILD_TYPE=None", "-DBUILD_TESTING=ON")
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", build / distribution)
    libraries = build / distribution / "lib"
    return ["-L", libraries, f"-l{package.name}", f"-Wl,-rpath,{libraries}"]


def mock_includes(build, distribution):
    return ["-I", MOCKS, "-I", MOCKS / distribution, "-I", build / "mock_include"]
