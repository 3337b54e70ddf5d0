"""The evident tool frame."""

from itertools import pairwise

import pytest
from support import URDF_PATHS, load_quietly, needs_shared

import armwright as aw

TIPS = {
    "panda": "panda_hand_tcp",
    "ur5e": "tool0",
    "iiwa14": "iiwa_link_ee",
    "kinova_gen3": "end_effector_link",
    "kinova_gen3_2f85": "gen3_end_effector_link",
    "abb_irb120": "tool0",
    "fanuc_m900ib": "tool0",
    "xarm6": "link_eef",
    "so101": "gripper_frame_link",
    "stretch3": "link_grasp_center",
    "qarm": "END-EFFECTOR",
    "interbotix_vx300s": "/ee_gripper_link",
    "baxter": None,
    "unitree_g1": None,
}


@needs_shared
@pytest.mark.parametrize("name", TIPS)
def test_real_robots(name):
    assert load_quietly(URDF_PATHS[name]).tip == TIPS[name]


def tree(*chains):
    """In 'a b =c', b turns on a, and c is fixed to b."""
    joints = [
        aw.Joint(
            f"to {child}", "fixed" if child[0] == "=" else "continuous", parent.lstrip("="), child.lstrip("=")
        )
        for chain in map(str.split, chains)
        for parent, child in pairwise(chain)
    ]
    return aw.Robot(aw.Description("r", [aw.Link("a"), *(aw.Link(joint.child) for joint in joints)], joints))


@pytest.mark.parametrize(
    ("chains", "tips"),
    [
        (["a b c", "a =stand"], ("c",)),
        (["a b c left_finger", "c right_finger"], ("c",)),
        (["a b =camera", "b =ToolTip"], ("ToolTip",)),
        (["a b =camera", "b =knee"], ("camera", "knee")),
        (["a b c d e", "a pan tilt"], ("e",)),
        (["a b c d =tcp", "a x y z"], ("tcp", "z")),
        (["a b c d fixed_jaw moving_jaw"], ("fixed_jaw",)),
        (["a b c d gripper_static_finger gripper_moving_finger"], ("gripper_static_finger",)),
        (["a b c d lower_jaw upper_jaw"], ("d", "upper_jaw")),
        (["a b c d gripperMover"], ("d",)),
        (["a b c hand d"], ("hand", "d")),
        (["a b c hand d =tcp"], ("tcp",)),
        (["a b c =tool0 x", "tool0 y"], ("tool0",)),
        (["a b c palm thumb t2 t3 t4", "palm first f2 f3 f4"], ("palm",)),
        (["a b c d =camera"], ("d", "camera")),
    ],
)
def test_rules(chains, tips):
    assert tree(*chains).model.tips == tips


def test_an_ambiguous_tip_lists_the_candidates():
    with pytest.raises(aw.InputError, match="candidates are: b, c"):
        tree("a b", "a c").pose([0, 0])


@pytest.mark.parametrize(
    ("body", "sites", "tips"),
    [
        ("gripper", {"gripperframe": 0.1}, ("gripperframe",)),
        ("hand", {"ee_site": 0.1, "wrist_camera": 0.2}, ("ee_site",)),
        ("hand", {"attachment_site": 0.02, "gripper_centre": 0.1}, ("gripper_centre",)),
        ("hand", {"nozzle": 0.1}, ("hand", "nozzle")),
        ("hand", {"imu": 0.1}, ("hand",)),
        ("link2", {"nozzle": 0.1}, ("nozzle",)),
    ],
)
def test_a_body_is_never_the_tip_short_of_its_tool_site(body, sites, tips):
    marks = "".join(f'<site name="{name}" pos="0 0 {z}"/>' for name, z in sites.items())
    robot = aw.load(
        f"""<mujoco><worldbody><body><joint/><geom size=".02"/><body name="{body}" pos="0 0 .2">
        <joint/><geom size=".02"/>{marks}</body></body></worldbody></mujoco>"""
    )
    assert robot.model.tips == tips


@pytest.mark.parametrize(
    ("last", "tips"),
    [
        ('<joint axis="0 1 0" range="-10 100"/><geom size=".02"/>', ("link6", "link7")),
        ('<joint axis="0 1 0" type="slide" range="0 .04"/><geom size=".02"/>', ("link6", "link7")),
        ('<joint axis="0 1 0"/><geom size=".02" pos="0 0 .03"/>', ("link6", "link7")),
        ('<joint axis="0 1 0"/><geom size=".02" pos="0 .03 0"/>', ("link7",)),  # an offset wrist
        ('<joint axis="0 0 1" range="-10 100"/><geom size=".02"/>', ("link7",)),
        ('<joint axis="0 1 0" range="-10 100"/><geom size=".02"/><site name="tcp"/>', ("tcp",)),
    ],
)
def test_a_last_link_that_moves_as_a_jaw_is_asked_about(last, tips):
    chain = f'<body name="link7" pos="0 0 .05">{last}</body>'
    for i in range(6, 0, -1):
        chain = f'<body name="link{i}" pos="0 0 .2"><joint/><geom size=".02"/>{chain}</body>'
    assert aw.load(f"<mujoco><worldbody>{chain}</worldbody></mujoco>").model.tips == tips
