"""The package: its core against a simulated arm, and its plugin against mocks of each distribution."""

import ast
import re
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
import yaml
from c_support import SANITIZERS, needs, run
from export_support import JOINT_NAMES, ROBOT_NAME, odd_arm

import armwright as aw
from armwright.export.c import export_c
from armwright.export.ros2 import export_ros2
from armwright.trajectory.trajectory import through

HERE = Path(__file__).parent
DISTRIBUTIONS = ("humble", "jazzy")
FLAGS = ["-Wall", "-Wextra", "-Werror", "-pedantic", *SANITIZERS]
builds = [pytest.mark.xdist_group("ros2"), needs("g++"), needs("cmake"), needs("make")]


def scenarios(driver, *apart):
    names = re.findall(r"^SCENARIO\((\w+)\)", (HERE / "drivers" / driver).read_text(), re.MULTILINE)
    return [name for name in names if name not in apart]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work space") / "odd_arm"
    export_ros2(aw.ComputedTorque(odd_arm()), folder)
    return folder


@pytest.fixture(scope="module")
def drivers(package):
    """Built by the package's own CMakeLists.txt: the core's driver, and each distribution's."""
    out, build = package.parent, package.parent / "build"
    export_c(odd_arm(), out, "plant", functions=["forward_dynamics", "gravity_torque"])
    run("gcc", "-c", out / "plant.c", "-o", out / "plant.o")
    compiler = ["g++", "-std=c++17", *FLAGS, "-I", out, out / "plant.o"]
    options = [f"-DCMAKE_{language}_FLAGS={' '.join(FLAGS)}" for language in ("C", "CXX")]
    options += [f"-DCMAKE_PROJECT_INCLUDE={HERE / 'mocks/packages.cmake'}", "-DCMAKE_BUILD_TYPE=None"]
    for name in DISTRIBUTIONS:
        run("cmake", "-S", package, "-B", build, *options, "-DBUILD_TESTING=ON", f"-DDISTRIBUTION={name}")
        run("cmake", "--build", build)
        run("cmake", "--install", build, "--prefix", out / f"install_{name}")
        mocks = ["-I", HERE / "mocks", "-I", HERE / "mocks" / name]
        libraries = out / f"install_{name}" / "lib"
        link = ["-L", libraries, "-lodd_arm", f"-Wl,-rpath,{libraries}"]
        run(*compiler, *mocks, HERE / "drivers/plugin.cpp", *link, "-o", out / name)
    core = [HERE / "drivers/core.cpp", build / "libodd_arm_core.a"]
    run(*compiler, "-I", package / "src", *core, "-pthread", "-o", out / "core")
    return out


class TestBuilt:
    pytestmark = builds

    @pytest.mark.parametrize("scenario", scenarios("core.cpp", "replay"))
    def test_core(self, drivers, scenario):
        run(drivers / "core", scenario)

    @pytest.mark.parametrize("distribution", DISTRIBUTIONS)
    @pytest.mark.parametrize("scenario", scenarios("plugin.cpp", "describe"))
    def test_plugin(self, drivers, distribution, scenario):
        run(drivers / distribution, scenario)

    def test_the_self_test_is_a_ctest(self, drivers):
        assert "100% tests passed" in run("ctest", cwd=drivers / "build")

    @pytest.mark.parametrize("derivatives", [0, 1, 2])
    def test_points_are_joined_as_in_python(self, drivers, derivatives):
        move = aw.spline([[0.3, 0.1, -0.5], [0.6, 0.2, 0.0], [0.2, 0.15, 0.3]], [0.0, 1.0, 2.0])
        times = np.linspace(0.0, 2.0, 12)
        states = list(vars(move(times)).values())[: derivatives + 1]
        rows = "\n".join(" ".join(map(repr, row)) for row in np.column_stack([times, *states]).tolist())
        done = subprocess.run(
            [drivers / "core", "replay"],
            input=f"{derivatives}\n{rows}",
            capture_output=True,
            text=True,
            check=True,
        )
        table = np.loadtxt(done.stdout.splitlines())
        table = table[table[:, -1] < 2.0 - 1e-9]
        t = table[:, -1]
        if derivatives:
            expected = np.hstack(list(vars(through(times, *states)(t)).values()))
        else:
            expected = np.column_stack([np.interp(t, times, column) for column in states[0].T])
        assert len(t) == 2000
        np.testing.assert_allclose(table[:, : expected.shape[1]], expected, atol=1e-9)
        assert np.abs(table[:, 9:12] - table[:, :3]).max() < (1e-4 if derivatives else 2e-2)

    def test_the_parameter_file_holds_what_the_plugin_declares(self, package, drivers):
        kind, *lines = run(drivers / "jazzy", "describe").splitlines()
        declared = {bytes.fromhex(key).decode(): list(map(float, x)) for key, *x in map(str.split, lines)}

        def leaves(tree, prefix=""):
            for key, value in tree.items():
                yield from (
                    leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
                )

        config = yaml.safe_load((package / "config/controllers.yaml").read_text())
        written = dict(leaves(config["odd_arm"]["ros__parameters"])) | {"joints": []}
        assert {key: np.ravel(value).tolist() for key, value in written.items()} == declared

        library = ET.parse(package / "plugin.xml").getroot()
        assert (drivers / "install_jazzy/lib" / f"lib{library.get('path')}.so").exists()
        assert library[0].get("type") == kind
        assert library[0].get("name") == config["controller_manager"]["ros__parameters"]["odd_arm"]["type"]


def test_names_stay_text(package):
    config, moveit = (
        yaml.safe_load((package / f"config/{name}.yaml").read_text())
        for name in ("controllers", "moveit_controllers")
    )
    own = config["odd_arm"]["ros__parameters"]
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


def test_a_law_that_needs_a_wrench_is_refused(tmp_path):
    with pytest.raises(aw.InputError, match="needs the wrench"):
        export_ros2(aw.CartesianImpedance(aw.load("panda"), inertia=1.0), tmp_path, "arm")
