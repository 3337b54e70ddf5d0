"""Writes docs/api.md from the public names' signatures and docstrings: `python tools/api_reference.py`."""

import ast
import functools
import inspect
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "api.md"
# By the package that defines a name, in the page's order.
SECTIONS = {
    "robot": "Robots",
    "model": "Descriptions",
    "spatial": "Transforms and inertias",
    "analysis": "Analysis",
    "scene": "Scenes",
    "collision": "Clearance",
    "symbolic": "Symbolic equations",
    "ik": "Inverse kinematics",
    "paths": "Paths round obstacles",
    "learning": "Learned inverse kinematics",
    "trajectory": "Trajectories",
    "programs": "Programs",
    "optimal": "Optimal control",
    "control": "Controllers",
    "simulation": "Simulation",
    "linear": "Linear analysis",
    "identification": "Identification",
    "calibration": "Calibration",
    "studies": "Comparisons, tuning and trials",
    "export": "Export",
    "report": "Reports",
    "viewer": "The viewer",
    "backends": "Threads and GPUs",
    "findings": "Findings",
    "errors": "Errors",
}
_INTERNAL = ("tree_flatten", "tree_unflatten", "cached", "kernel", "term")  # the tracer's and compiler's
_INTRODUCTION = """# API reference

Every name in `armwright`, and the types that they return. The [conventions](conventions.md) hold throughout.
A default shown as `...` is empty, or is chosen as the text says.
`python tools/api_reference.py` writes this page."""


@functools.cache
def exported() -> tuple[griffe.Object, ...]:
    """Read from the source, so that no extra has to be installed."""
    package = griffe.load("armwright", search_paths=[ROOT / "src"], allow_inspection=False)
    stub = (ROOT / "src" / "armwright" / "__init__.pyi").read_text("utf-8")
    return tuple(_defined(package[name]) for name in sorted(re.findall(r" as (\w+)", stub)))


def public_objects() -> list[griffe.Object]:
    """The exported names, and the classes that they return."""
    results = {}
    for function in (member for found in exported() for member in (found, *methods(found))):
        returned = function.returns if function.is_function else getattr(function, "annotation", None)
        for name in returned.iterate() if isinstance(returned, griffe.Expr) else []:
            if isinstance(name, griffe.ExprName) and (target := _target(name, function)) and target.is_class:
                if function.name == "report":  # each result's has the same members
                    target = next((base for base in target.mro() if base.name == "Report"), target)
                results[target.path] = target
    return [*exported(), *(found for found in results.values() if found.runtime and found not in exported())]


def _defined(found: griffe.Object | griffe.Alias) -> griffe.Object:
    found = found.final_target if found.is_alias else found
    return _defined(found[found.name]) if found.is_module else found  # a function named as its module


def methods(owner: griffe.Object) -> Iterator[griffe.Object]:
    """Public methods and properties, inherited ones too."""
    for name, member in sorted(owner.all_members.items() if owner.is_class else []):
        if (name == "__call__" or not name.startswith("_")) and name not in _INTERNAL:
            member = _defined(member)
            if member.is_function or "property" in member.labels:
                yield member


def docstring(found: griffe.Object) -> str:
    """Its own, or that of the method it overrides."""
    bases = found.parent.mro() if found.parent.is_class else []
    versions = [found, *(base.members[found.name] for base in bases if found.name in base.members)]
    return next((inspect.cleandoc(version.docstring.value) for version in versions if version.docstring), "")


def _target(name: griffe.ExprName, near: griffe.Object) -> griffe.Object | None:
    """What a name in a signature stands for, if it is ours."""
    ours = name.canonical_path.startswith("armwright.")
    return _defined(near.modules_collection[name.canonical_path]) if ours else None


def _default(value: str | griffe.Expr, near: griffe.Object) -> str:
    """A named constant as its value, and a value that is made by a call as an ellipsis."""
    named = isinstance(value, griffe.ExprName | griffe.ExprAttribute)
    if named and (target := _target(value, near)) and target.is_attribute:
        return _default(target.value, near)
    if isinstance(value, griffe.ExprCall) and value.canonical_path == "armwright.settings.setting":
        return _default(value.arguments[0], near)
    return "..." if isinstance(value, griffe.ExprCall) else str(value)


def _help(value: str | griffe.Expr | None, near: griffe.Object) -> str:
    """That of a setting, or of `field(metadata=described(kind, help))`."""
    if isinstance(value, griffe.ExprName) and (target := _target(value, near)) and target.is_attribute:
        return _help(target.value, target)
    if not isinstance(value, griffe.ExprCall):
        return ""
    if value.canonical_path in ("armwright.settings.setting", "armwright.settings.described"):
        text = value.arguments[-1]
        return ast.literal_eval(_target(text, near).value if isinstance(text, griffe.ExprName) else text)
    return "".join(_help(x.value, near) for x in value.arguments if getattr(x, "name", "") == "metadata")


def _signature(found: griffe.Object) -> str:
    if not (found.is_function or found.is_class):
        return found.name
    kinds, parts = griffe.ParameterKind, []
    for parameter in found.parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.name not in ("self", "cls") and not parameter.name.startswith("_"):
            default = "" if stars or parameter.default is None else f"={_default(parameter.default, found)}"
            parts.append(stars + parameter.name + default)
    return f"{found.name}({', '.join(parts)})"


def _fields(owner: griffe.Object) -> Iterator[str]:
    """Rows of a table of annotated attributes, with the comments that end their lines."""
    for name, member in owner.all_members.items() if owner.is_class else []:
        member = _defined(member)
        annotated = member.is_attribute and member.annotation and "property" not in member.labels
        if annotated and not name.startswith("_"):
            comment = member.source.partition("  # ")[2].partition("\n")[0]
            comment = _help(member.value, member) or comment
            cells = (cell.replace("|", r"\|") for cell in (f"`{name}`", f"`{member.annotation}`", comment))
            yield f"| {' | '.join(cells)} |"


def _paragraph(text: str) -> str:
    """Text that is laid out in columns keeps its lines."""
    return f"```text\n{text}\n```" if re.search(r"\S {2,}\S|^  ", text, re.MULTILINE) else text


def _entry(found: griffe.Object, public: set[str]) -> Iterator[str]:
    yield f"### `{found.name}`"
    if found in exported() and len(found.parameters) + found.is_function:
        yield f"`aw.{_signature(found)}`"
    yield from map(_paragraph, docstring(found).split("\n\n"))
    bases = [base for base in found.mro() if base.path in public] if found.is_class else []
    if bases:
        yield f"A kind of [`{bases[0].name}`](#{bases[0].name.lower()})."
    if fields := list(_fields(found)):
        yield "\n".join(["| Attribute | Type | Note |", "|---|---|---|", *fields])
    told = {name for base in bases for name in base.all_members}
    items = [
        f"- **`{_signature(member)}`**: " + re.sub(r"\n(?=.)", "\n  ", docstring(member))
        for member in methods(found)
        if member.name not in told or (member.docstring and member.parent is found)
    ]
    if items:
        yield "\n".join(items)


def page() -> str:
    def section(found: griffe.Object) -> int:
        package = found.path.split(".")[1]
        return list(SECTIONS).index("robot" if package in ("mechanics", "formats") else package)

    objects = sorted(public_objects(), key=section)
    public = {found.path for found in objects}
    index, body = ["| Topic | Names |", "|---|---|"], []
    for number, group in itertools.groupby(objects, key=section):
        title, members = list(SECTIONS.values())[number], list(group)
        names = ", ".join(f"`{found.name}`" for found in members if found in exported())
        anchor = title.lower().replace(",", "").replace(" ", "-")
        index.append(f"| [{title}](#{anchor}) | {names} |")
        body += [f"## {title}", *(part for found in members for part in _entry(found, public))]
    return "\n\n".join([_INTRODUCTION, "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
