"""Prints an SDF file's links and joints as libsdformat resolves them. It runs in libsdformat's own Python.

A pose is x, y, z and a quaternion x, y, z, w.
"""

import json
import sys

import sdformat


def numbers(pose):
    return [pose.x(), pose.y(), pose.z(), pose.rot().x(), pose.rot().y(), pose.rot().z(), pose.rot().w()]


def resolved(element):
    return element.semantic_pose().resolve("__model__")


def links_of(model, T_world_model, prefix=""):
    for link in map(model.link_by_index, range(model.link_count())):
        inertial = link.inertial()
        yield {
            "name": prefix + link.name(),
            "pose": numbers(T_world_model * resolved(link)),
            "mass": inertial.mass_matrix().mass(),
            "com": numbers(inertial.pose())[:3],
            "tensor": [[inertial.moi()(i, k) for k in range(3)] for i in range(3)],
        }
    for inner in map(model.model_by_index, range(model.model_count())):
        yield from links_of(inner, T_world_model * resolved(inner), f"{prefix}{inner.name()}::")


def joints_of(model):
    for joint in map(model.joint_by_index, range(model.joint_count())):
        axis = None if joint.type() == sdformat.JointType.FIXED else joint.axis(0).resolve_xyz()
        yield {
            "name": joint.name(),
            "pose": numbers(model.raw_pose() * resolved(joint)),
            "parent": joint.resolve_parent_link(),
            "child": joint.resolve_child_link(),
            "axis": None if axis is None else [axis.x(), axis.y(), axis.z()],
            "slides": joint.type() == sdformat.JointType.PRISMATIC,
        }


if __name__ == "__main__":
    root = sdformat.Root()
    root.load(sys.argv[1])
    root.resolve_auto_inertials([], sdformat.ParserConfig())
    top = root.model()
    print(json.dumps({"links": list(links_of(top, top.raw_pose())), "joints": list(joints_of(top))}))
