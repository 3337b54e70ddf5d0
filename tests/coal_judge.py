"""coal on a robot's own meshes: the judge of clearance, for tests and benchmarks. It imports nothing of ours.

Pinocchio reads a URDF, and MuJoCo an MJCF. coal takes a mesh as its surface, so it misses a shape that lies
wholly inside one; `encloses` tells of those.
"""

import copy
import itertools
import xml.etree.ElementTree as ET
from pathlib import Path

import coal
import numpy as np
import pinocchio as pin
import trimesh


class CoalJudge:
    """A description (a path, or a URDF's text), seen through the free joints `joint_names`.

    It compares each shape with each obstacle, and links that can move against each other. Of those it leaves
    out what the `srdf` disables and the pairs of link names `without`; or given `pairs`, all others. A joint
    that is neither free nor a mimic is at its value in `held`, or else at 0.
    """

    def __init__(self, source, joint_names, *, srdf=None, pairs=None, without=(), held=None):
        read = _read_mjcf if isinstance(source, Path) and source.suffix == ".xml" else _read_urdf
        self.model, self._shapes, self.links, self.configuration = read(source, joint_names, held or {})
        self.data = self.model.createData()
        disabled = [] if srdf is None else ET.parse(srdf).iter("disable_collisions")
        disabled = {frozenset((pair.get("link1"), pair.get("link2"))) for pair in disabled}
        disabled |= set(map(frozenset, without))
        chosen = None if pairs is None else set(map(frozenset, pairs))
        placed, poses = pin.GeometryData(self._shapes), []
        for q in np.random.default_rng(0).random((2, len(joint_names))):
            pin.updateGeometryPlacements(self.model, self.data, self._shapes, placed, self.configuration(q))
            poses.append([pose.copy() for pose in placed.oMg])
        for i, k in itertools.combinations(range(len(self.links)), 2):
            names, (before, after) = (
                frozenset((self.links[i], self.links[k])),
                (x[i].actInv(x[k]) for x in poses),
            )
            if (
                not before.isApprox(after, 1e-9)
                and names not in disabled
                and (chosen is None or names in chosen)
            ):
                self._shapes.addCollisionPair(pin.CollisionPair(i, k))
        self.place((), ())

    def among(self, obstacles, *, ignored=()):
        """The same robot among other obstacles, such as a `Scene`, which the `ignored` links may touch."""
        other = copy.copy(self)
        other.place(obstacles, ignored)
        return other

    def free(self, q):
        """For a position or rows of them, with the broad phase."""
        if np.ndim(q) > 1:
            return np.array([self.free(row) for row in q], bool)
        return not self.collides(self.configuration(q))

    def smallest(self, q):
        """The narrowest gap, m, for a position or rows of them. It is no true depth where shapes overlap."""
        return np.array([self.smallest(row) for row in q]) if np.ndim(q) > 1 else self.closest(q)[0]

    def encloses(self, q):
        """Whether an obstacle's centre is inside a link's mesh, by the solid angle of its triangles."""
        centres = self.centres(q)[len(self.links) :]
        for own, pose in zip(self._shapes.geometryObjects, self.placed.oMg, strict=False):
            if isinstance(mesh := own.geometry, coal.BVHModelBase):
                points = (centres - pose.translation) @ pose.rotation
                box = mesh.aabb_local
                for point in points[((points > box.min_) & (points < box.max_)).all(axis=1)]:
                    rays = _triangles(mesh) - point
                    a, b, c = (rays / np.linalg.norm(rays, axis=2, keepdims=True)).swapaxes(0, 1)
                    halves = np.arctan2(
                        np.vecdot(a, np.cross(b, c)), 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a)
                    )
                    if abs(halves.sum()) > np.pi:
                        return True
        return False

    def centres(self, q):
        """Of the shapes' boxes, in the world."""
        return self._world_boxes(q)[0]

    def _world_boxes(self, q):
        pin.updateGeometryPlacements(self.model, self.data, self.geometry, self.placed, self.configuration(q))
        poses = np.array([pose.homogeneous for pose in self.placed.oMg])
        centres = np.einsum("nij,nj->ni", poses[:, :3, :3], self._boxes.mean(axis=1)) + poses[:, :3, 3]
        return centres, np.einsum("nij,nj->ni", np.abs(poses[:, :3, :3]), np.ptp(self._boxes, axis=1) / 2)

    def closest(self, q):
        """The narrowest gap and its two names. Pairs are measured in the order of their boxes' gaps."""
        (centres, halves), (a, b) = self._world_boxes(q), self._pairs.T
        bounds = np.linalg.norm(
            np.maximum(np.abs(centres[a] - centres[b]) - halves[a] - halves[b], 0), axis=1
        )
        best = np.inf, ()
        for i in np.argsort(bounds).tolist():
            if bounds[i] > max(best[0], 0.0):
                break
            gap = pin.computeDistance(self.geometry, self.placed, i).min_distance
            best = min(best, (gap, (self.names[a[i]], self.names[b[i]])))
        return best

    def hits(self, points, step=0.002):
        """The positions that collide, of those `step` (rad or m) apart on the lines through `points`."""
        points = np.asarray(points, float)
        parts = np.maximum(np.ceil(np.abs(np.diff(points, axis=0)).max(axis=1) / step), 1).astype(int)
        edges = zip(points, points[1:], parts, strict=False)
        q = np.vstack([*(np.linspace(a, b, count, endpoint=False) for a, b, count in edges), points[-1:]])
        return q[~self.free(q)]

    def hits_along(self, move, step=0.002):
        """The same on a trajectory: at even times, between which no joint moves further than `step`."""
        fastest = np.abs(move(np.linspace(0.0, move.duration, 2000)).qd).max()
        q = move(np.linspace(0.0, move.duration, int(fastest * move.duration / step) + 2)).q
        return q[~self.free(q)]

    def place(self, obstacles, ignored):
        self.geometry, self.names = self._shapes.copy(), list(self.links)
        for obstacle in obstacles:
            for shape, pose in _obstacle_shapes(obstacle):
                added = self.geometry.addGeometryObject(_attached(len(self.names), 0, pose, shape))
                self.names.append(obstacle.name)
                for i, link in enumerate(self.links):
                    if link not in ignored:
                        self.geometry.addCollisionPair(pin.CollisionPair(i, added))
        self.placed = pin.GeometryData(self.geometry)
        for request in self.placed.collisionRequests:
            request.enable_contact = False
        shapes = [own.geometry for own in self.geometry.geometryObjects]
        for shape in shapes[len(self.links) if obstacles else 0 :]:
            shape.computeLocalAABB()
        self._boxes = np.array([[shape.aabb_local.min_, shape.aabb_local.max_] for shape in shapes])
        self._pairs = np.array([(p.first, p.second) for p in self.geometry.collisionPairs], int).reshape(
            -1, 2
        )
        self.manager = pin.BroadPhaseManager_DynamicAABBTreeCollisionManager(
            self.model, self.geometry, self.placed
        )
        # Of a `configuration`. It stops at the first contact.
        self.collides = lambda q: pin.computeCollisions(self.model, self.data, self.manager, q, True)


def _attached(number, joint, pose, shape):
    return pin.GeometryObject(f"shape {number}", joint, pin.SE3(np.array(pose)), shape)


def _mesh(vertices, faces):
    """Without triangles of no area, which coal takes to touch every sphere."""
    a, b, c = np.array(vertices, float)[faces].swapaxes(0, 1)
    mesh, faces = coal.BVHModelOBBRSS(), faces[np.linalg.norm(np.cross(b - a, c - a), axis=1) > 1e-14]
    mesh.beginModel(len(faces), len(vertices))
    mesh.addVertices(np.array(vertices, float))
    mesh.addTriangles(np.array(faces, np.int64))
    mesh.endModel()
    return mesh


def _triangles(mesh):
    faces = map(mesh.tri_indices, range(mesh.num_tris))
    return mesh.vertices()[[[face[0], face[1], face[2]] for face in faces]]


def _primitive(kind, x, y, z):
    """From its whole extents."""
    if kind == "box":
        return coal.Box(x, y, z)
    if kind in ("sphere", "ellipsoid"):
        return coal.Sphere(x / 2) if kind == "sphere" else coal.Ellipsoid(x / 2, y / 2, z / 2)
    return {"cylinder": coal.Cylinder, "capsule": coal.Capsule}[kind](x / 2, z - x * (kind == "capsule"))


def _obstacle_shapes(obstacle):
    if obstacle.kind == "points":
        return [(coal.Sphere(obstacle.radius), pin.SE3(np.eye(3), np.array(xyz))) for xyz in obstacle.xyz]
    if obstacle.kind == "mesh":
        return [(_mesh(obstacle.vertices, obstacle.faces), obstacle.pose)]
    return [(_primitive(obstacle.kind, *map(float, obstacle.size)), obstacle.pose)]


def _linear_map(names, free, mimics, held):
    """The joints `names` as coupling @ q + offset. `mimics` gives a joint's leader, multiplier and offset."""

    def rule(name):
        if name in free:
            return np.eye(len(free))[list(free).index(name)], 0.0
        if name not in mimics:
            return np.zeros(len(free)), held.get(name, 0.0)
        leader, multiplier, shift = mimics[name]
        row, offset = rule(leader)
        return multiplier * row, multiplier * offset + shift

    return map(np.array, zip(*map(rule, names), strict=True))


def _read_urdf(source, free, held):
    text = source.read_text(encoding="utf-8") if isinstance(source, Path) else source
    folders = [str(folder) for folder in source.resolve().parents] if isinstance(source, Path) else []
    model = pin.buildModelFromXML(text)
    shapes = pin.buildGeomFromUrdfString(model, text, pin.GeometryType.COLLISION, package_dirs=folders)
    for own in shapes.geometryObjects:
        if own.meshPath.lower().endswith(".obj"):  # coal's reader garbles one that has lines beside its faces
            mesh = trimesh.load(own.meshPath, force="mesh", process=False)
            own.geometry = _mesh(mesh.vertices * own.meshScale, mesh.faces)
    mimics = {
        joint.get("name"): (own.get("joint"), float(own.get("multiplier", 1)), float(own.get("offset", 0)))
        for joint in ET.fromstring(text).findall("joint")
        if (own := joint.find("mimic")) is not None
    }
    coupling, offset = _linear_map(model.names[1:], free, mimics, held)
    links = [model.frames[shape.parentFrame].name for shape in shapes.geometryObjects]
    neutral = pin.neutral(model)
    return model, shapes, links, lambda q: pin.integrate(model, neutral, coupling @ q + offset)


def _read_mjcf(source, free, held):
    """MuJoCo places the bodies, each of which floats in Pinocchio's model."""
    import mujoco

    own, model, shapes, links = (
        mujoco.MjModel.from_xml_path(str(source)),
        pin.Model(),
        pin.GeometryModel(),
        [],
    )
    data = mujoco.MjData(own)
    mujoco.mj_kinematics(own, data)
    for body in range(1, own.nbody):
        model.addJoint(0, pin.JointModelFreeFlyer(), pin.SE3.Identity(), f"body {body}")
    for i in np.flatnonzero((own.geom_contype | own.geom_conaffinity) * own.geom_type):  # type 0 is a plane
        kind, (a, b, c) = mujoco.mjtGeom(own.geom_type[i]).name[7:].lower(), 2 * own.geom_size[i]
        if kind == "mesh":
            mesh = own.mesh(own.geom_dataid[i])
            vertices = own.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            shape = _mesh(vertices, own.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]])
        else:
            extents = {"sphere": (a, a, a), "cylinder": (a, a, b), "capsule": (a, a, a + b)}
            shape = _primitive(kind, *extents.get(kind, (a, b, c)))
        body = int(own.body_weldid[own.geom_bodyid[i]])
        pose = pin.SE3(data.xmat[body].reshape(3, 3), data.xpos[body]).actInv(
            pin.SE3(data.geom_xmat[i].reshape(3, 3), data.geom_xpos[i])
        )
        shapes.addGeometryObject(_attached(i, body, pose, shape))
        links.append(own.body(own.geom_bodyid[i]).name)
    mimics = {}
    for i in np.flatnonzero((own.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (own.eq_obj2id >= 0)):
        a, b, (shift, factor) = (
            own.joint(own.eq_obj1id[i]).name,
            own.joint(own.eq_obj2id[i]).name,
            own.eq_data[i, :2],
        )
        mimics |= {b: (a, 1 / factor, -shift / factor)} if a in free else {a: (b, factor, shift)}
    joints = np.flatnonzero(own.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE))
    coupling, offset = _linear_map([own.joint(j).name for j in joints], free, mimics, held)

    def configuration(q):
        data.qpos[own.jnt_qposadr[joints]] = coupling @ q + offset
        mujoco.mj_kinematics(own, data)
        return np.hstack([data.xpos[1:], np.roll(data.xquat[1:], -1, axis=1)]).ravel()

    return model, shapes, links, configuration
