"""The package: its core against a simulated arm, and its plugin against mocks of each distribution."""

import ast
import functools
import os
import re
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest
import yaml
from c_support import SANITIZERS, needs, run
from export_support import JOINT_NAMES, ROBOT_NAME, odd_arm
from ros_support import ARMS, DRIVERS, LAWS, cmake, mock_includes, write_plant
from scipy.optimize import minimize_scalar

import armwright as aw
from armwright.export.ros2 import export_ros2
from armwright.trajectory.trajectory import through

DISTRIBUTIONS = ("humble", "jazzy")
FLAGS = ["-Wall", "-Wextra", "-Werror", "-pedantic", *SANITIZERS]
builds = [needs("g++"), needs("cmake"), needs("make")]


def scenarios(driver, *apart):
    names = re.findall(r"^SCENARIO\((\w+)\)", (DRIVERS / driver).read_text(), re.MULTILINE)
    return [name for name in names if name not in apart]


def fault_cases():
    """With ARMWRIGHT_FULL=1, each scenario runs for both arms and both laws, and for MPC and the filter."""
    wrench, full = "a_wrench_is_read_in_the_sensors_frame", os.environ.get("ARMWRIGHT_FULL")
    for scenario in scenarios("faults.cpp", wrench):
        for arm in ARMS if full else ["panda"]:
            yield arm, "computed_torque", scenario
            if full or "full_speed" in scenario or "stated_wrongly" in scenario:
                yield arm, "joint_impedance", scenario
        if full:
            yield "panda", "mpc", scenario
            if not re.search("full_speed|brakes_and_comes_back|falling", scenario):  # it slows these
                yield "panda", "filter", scenario
    yield "panda", "sensing", wrench


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work space") / "odd_arm"
    export_ros2(aw.ComputedTorque(odd_arm()), folder)
    return folder


@pytest.fixture(scope="module")
def drivers(package):
    """Built by the package's own CMakeLists.txt: the core's driver, and each distribution's."""
    out, build = package.parent, package.parent / "build"
    plant = write_plant(odd_arm(), out, [0.3, 0.1, -0.5], [0.9, 0.2, 0.4])
    compiler = ["g++", "-std=c++17", *FLAGS, "-I", out, "-I", DRIVERS, *plant]
    for name in DISTRIBUTIONS:
        link = cmake(package, build, name, FLAGS)
        run(*compiler, *mock_includes(build, name), DRIVERS / "plugin.cpp", *link, "-o", out / name)
    core = [DRIVERS / "core.cpp", build / "libodd_arm_core.a"]
    run(*compiler, "-I", package / "src", *core, "-pthread", "-o", out / "core")
    return out


@pytest.fixture(scope="module")
def fault_driver(tmp_path_factory):
    """For an arm and a law, by name: faults.cpp with that plugin, on the mock of Jazzy."""

    @functools.cache
    def plant_of(arm):
        out, (robot, home, away) = tmp_path_factory.mktemp(arm), ARMS[arm]()
        return robot, out, write_plant(robot, out, home, away)

    @functools.cache
    def driver(arm, law):
        robot, out, plant = plant_of(arm)
        package, build = out / law / "arm_controller", out / law / "build"
        export_ros2(LAWS[law](robot), package, check=False)
        link = cmake(package, build, "jazzy", [], "-DCMAKE_UNITY_BUILD=ON")
        if not (out / "faults.o").exists():
            includes = ["-I", out, "-I", DRIVERS, *mock_includes(build, "jazzy")]
            run("g++", "-std=c++17", *includes, "-c", DRIVERS / "faults.cpp", "-o", out / "faults.o")
        run("g++", out / "faults.o", *plant, *link, "-o", out / law / "faults")
        return out / law / "faults"

    return driver


def replay(drivers, times, states):
    """For each update of the core: the reference's q, qd and qdd, the arm's q, and the time."""
    rows = "\n".join(" ".join(map(repr, row)) for row in np.column_stack([times, *states]).tolist())
    text = f"{len(states) - 1}\n{rows}"
    done = subprocess.run(
        [drivers / "core", "replay"], input=text, capture_output=True, text=True, check=True
    )
    return np.loadtxt(done.stdout.splitlines())


class TestBuilt:
    pytestmark = builds

    @pytest.mark.parametrize("scenario", scenarios("core.cpp", "replay"))
    def test_core(self, drivers, scenario):
        run(drivers / "core", scenario)

    @pytest.mark.parametrize("distribution", DISTRIBUTIONS)
    @pytest.mark.parametrize("scenario", scenarios("plugin.cpp", "describe"))
    def test_plugin(self, drivers, distribution, scenario):
        run(drivers / distribution, scenario)

    @pytest.mark.parametrize(("arm", "law", "scenario"), list(fault_cases()))
    def test_faults(self, fault_driver, arm, law, scenario):
        print(run(fault_driver(arm, law), scenario))

    def test_the_self_test_is_a_ctest(self, drivers):
        assert "100% tests passed" in run("ctest", cwd=drivers / "build")

    @pytest.mark.parametrize("derivatives", [1, 2])
    def test_points_are_joined_as_in_python(self, drivers, derivatives):
        move = aw.spline([[0.3, 0.1, -0.5], [0.6, 0.2, 0.0], [0.2, 0.15, 0.3]], [0.0, 1.0, 2.0])
        times = np.linspace(0.0, 2.0, 12)
        states = list(vars(move(times)).values())[: derivatives + 1]
        table = replay(drivers, times, states)
        table = table[table[:, -1] < 2.0 - 1e-9]
        assert len(table) == 2000
        expected = np.hstack(list(vars(through(times, *states)(table[:, -1])).values()))
        np.testing.assert_allclose(table[:, :9], expected, atol=1e-9)
        assert np.abs(table[:, 9:12] - table[:, :3]).max() < 1e-4

    @pytest.mark.parametrize("count", [3, 12, 400])
    def test_positions_alone_give_a_moving_average_of_their_lines(self, drivers, count):
        times = np.linspace(0.0, 2.0, count)
        points = [0.3, 0.1, -0.5] + np.sin(2 * times)[:, None] * [0.5, 0.05, 0.8]
        table = replay(drivers, times, [points])
        t, offsets = table[:, -1], np.linspace(0.0, 2.0, 201)

        def averaged(width):
            lines = [np.interp(t[:, None] - width * offsets, times, column) for column in points.T]
            return np.average(lines, axis=2, weights=1 - abs(offsets - 1)).T

        misfit = minimize_scalar(lambda width: abs(averaged(width) - table[:, :3]).max(), bounds=(0.04, 0.4))
        assert misfit.fun < 5e-5
        np.testing.assert_allclose(table[-1, :6], [*points[-1], 0, 0, 0], atol=1e-12)
        assert np.abs(table[:, 9:12] - table[:, :3]).max() < 1e-3

    def test_the_parameter_file_holds_what_the_plugin_declares(self, package, drivers):
        kind, *lines = run(drivers / "jazzy", "describe").splitlines()
        declared = {bytes.fromhex(key).decode(): list(map(float, x)) for key, *x in map(str.split, lines)}

        def leaves(tree, prefix=""):
            for key, value in tree.items():
                yield from (
                    leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
                )

        config = yaml.safe_load((package / "config/controllers.yaml").read_text())["/**"]
        written = dict(leaves(config["odd_arm"]["ros__parameters"])) | {"joints": [], "holds_gravity": []}
        assert {key: np.ravel(value).tolist() for key, value in written.items()} == declared

        library = ET.parse(package / "plugin.xml").getroot()
        assert (drivers / "build/jazzy/lib" / f"lib{library.get('path')}.so").exists()
        assert library[0].get("type") == kind
        assert library[0].get("name") == config["controller_manager"]["ros__parameters"]["odd_arm"]["type"]


def test_names_stay_text(package):
    config, moveit = (
        yaml.safe_load((package / f"config/{name}.yaml").read_text())
        for name in ("controllers", "moveit_controllers")
    )
    own = config["/**"]["odd_arm"]["ros__parameters"]
    assert tuple(own["joints"]) == tuple(own["constraints"])[2:] == JOINT_NAMES
    assert tuple(moveit["moveit_simple_controller_manager"]["odd_arm"]["joints"]) == JOINT_NAMES
    for name in ("package.xml", "plugin.xml"):
        (description,) = ET.parse(package / name).iter("description")
        assert ast.literal_eval(re.search("'.*'", description.text)[0]) == ROBOT_NAME
    launch = (package / "launch/controller.launch.py").read_text()
    compile(launch, "launch", "exec")
    assert "로봇" not in launch + (package / "CMakeLists.txt").read_text()


def test_every_package_that_is_found_is_a_dependency(package):
    found = set(re.findall(r"find_package\((\w+)", (package / "CMakeLists.txt").read_text()))
    manifest = ET.parse(package / "package.xml").getroot()
    assert found == {element.text for element in manifest if element.tag in ("depend", "buildtool_depend")}


@pytest.mark.parametrize("name", ["My-Controller", "2arms", "class", "rclcpp", "a;b", "a__b", "math"])
def test_a_folder_must_be_a_package_name(tmp_path, name):
    law = aw.PID(odd_arm())
    with pytest.raises(aw.InputError, match="named after its folder"):
        export_ros2(law, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_every_package_that_the_launch_file_uses_is_a_dependency(package):
    launch = (package / "launch/controller.launch.py").read_text()
    used = set(re.findall(r'(?:^from |^import |package=")(\w+)', launch, re.MULTILINE)) - {"pathlib"}
    assert used <= {element.text for element in ET.parse(package / "package.xml").iter("exec_depend")}


def test_the_export_says_what_the_real_arm_needs_and_sets_no_default(tmp_path):
    done = export_ros2(aw.PID(aw.load("ur5e")), tmp_path / "arm", check=False)
    assert "holds_gravity is set: true for a real ur5e" in done.findings[-1].message
    config = yaml.safe_load((tmp_path / "arm/config/controllers.yaml").read_text())["/**"]
    assert config["controller_manager"]["ros__parameters"]["update_rate"] == 500
    assert "holds_gravity" not in config["arm"]["ros__parameters"]


def test_moveit_waits_for_the_controllers_verdict(package):
    own = yaml.safe_load((package / "config/controllers.yaml").read_text())["/**"]["odd_arm"][
        "ros__parameters"
    ]
    moveit = yaml.safe_load((package / "config/moveit_controllers.yaml").read_text())
    assert moveit["trajectory_execution"]["allowed_goal_duration_margin"] > own["constraints"]["goal_time"]
