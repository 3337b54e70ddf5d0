"""A robot's symbolic equations, and their printed forms."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

_NEW_ROW = " \\\\\n"
_MOST_ROWS = 200  # in one environment, which TeX must hold in memory as a whole
_WIDEST_LINE = 48  # printed characters; an article's page holds about 60


@dataclass(frozen=True, eq=False, repr=False)
class Equations:
    """SymPy matrices of M(q) qdd + C(q, qd) qd + g(q) + friction = tau, and of a frame's Jacobian J.

    Their symbols have no assumptions, so `sympy.symbols("m1 q2")` gives the same ones.
    """

    M: sympy.Matrix
    C: sympy.Matrix
    g: sympy.Matrix
    J: sympy.Matrix
    q: tuple[sympy.Symbol, ...]  # q1, q2, ...
    qd: tuple[sympy.Symbol, ...]  # qd1, qd2, ...
    assignments: tuple[tuple[sympy.Symbol, sympy.Expr], ...]  # in order, which the matrices use; or none
    values: Mapping[sympy.Symbol, float]  # the robot's own number for each length and mass that is a symbol
    joint_names: tuple[str, ...]
    frame: str
    T: sympy.Expr  # the kinetic energy, with the rotors'
    V: sympy.Expr  # the potential energy, of gravity and the springs
    # With `regressor`: Y(q, qd, qdd) · the values of `parameters` = M qdd + C qd + g.
    Y: sympy.Matrix = field(default_factory=sympy.Matrix)
    qdd: tuple[sympy.Symbol, ...] = ()
    parameters: Mapping[str, float] = field(default_factory=dict)  # of `robot.parameters`, by Y's columns

    def text(self) -> str:
        """One `name = expression` a line, which is also Python once `sin`, `cos` and `sqrt` are imported."""
        strings = self.strings()
        lines = [f"# {line}" for line in self._legend()]
        lines += [f"{symbol} = {value}" for symbol, value in strings["assignments"]]
        lines += [f"{name}{place} = {value}" for name, place, value in self._entries(strings, "_")]
        return "\n".join(lines) + "\n"

    def latex(self) -> str:
        """`align*` environments, for the package amsmath. Long formulas are broken to fit a page."""
        strings = self.strings(latex=True)
        rows = [f"{symbol} &= {_broken(value)}" for symbol, value in strings["assignments"]]
        entries = (
            (f"{name}_{{{place}}}" if place else name, x) for name, place, x in self._entries(strings, ",")
        )
        rows += [f"{name} &= {_broken(x)}" for name, x in entries]
        lines = [*(f"% {line}" for line in self._legend()), r"{\allowdisplaybreaks"]
        for start in range(0, len(rows), _MOST_ROWS):
            lines += [r"\begin{align*}", _NEW_ROW.join(rows[start : start + _MOST_ROWS]), r"\end{align*}"]
        return "\n".join(lines) + "\n}\n"

    def strings(self, *, latex: bool = False) -> dict[str, Any]:
        """Everything in plain lists and dicts, with each formula printed."""
        order = "none" if self.assignments else None  # sorting the terms would take most of the time
        if latex:
            names = {symbol: _latex_name(symbol.name) for symbol in (*self.qd, *self.qdd, *self.values)}
            printed = LatexPrinter({"symbol_names": names, "order": order, "long_frac_ratio": 4}).doprint
        else:
            printed = StrPrinter({"full_prec": False, "order": order}).doprint
        shown = "MCJY" if self.parameters else "MCJ"
        matrices = {name: [list(map(printed, row)) for row in getattr(self, name).tolist()] for name in shown}
        return {
            "joints": self.joint_names,
            "frame": self.frame,
            "values": {symbol.name: value for symbol, value in self.values.items()},
            "assignments": [list(map(printed, pair)) for pair in self.assignments],
            **matrices,
            "g": list(map(printed, self.g)),
            "T": printed(self.T),
            "V": printed(self.V),
            **({"parameters": dict(self.parameters)} if self.parameters else {}),
        }

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        form = f"{len(self.assignments)} assignments" if self.assignments else "closed forms"
        return f"<Equations of {len(self.q)} joints, as {form}>"

    def _legend(self) -> list[str]:
        joints = [f"{symbol}: joint {name!r}" for symbol, name in zip(self.q, self.joint_names, strict=True)]
        numbers = [f"{symbol} = {value:.14g}" for symbol, value in self.values.items()]
        law = "M qdd + C qd + g = tau - friction; the drives' friction is not among these formulas"
        terms = [
            "T, V: the kinetic and the potential energy",
            f"J: frame {self.frame!r} in world axes, linear part first",
        ]
        if self.parameters:
            terms.append("Y p = M qdd + C qd + g; the entries of Y that are left out are 0")
            terms += [f"p{k}: {name!r} = {x:.14g}" for k, (name, x) in enumerate(self.parameters.items(), 1)]
        return [law, *joints, *terms, *numbers]

    def _entries(self, strings: dict[str, Any], separator: str) -> Iterator[tuple[str, str, str]]:
        """Each entry with its place, counted from 1."""
        between = separator if len(self.q) > 9 else ""
        for name in "MCgJ":
            for i, row in enumerate(strings[name], 1):
                if name == "g":
                    yield name, str(i), row
                else:
                    yield from ((name, f"{i}{between}{j}", value) for j, value in enumerate(row, 1))
        yield from ((name, "", strings[name]) for name in "TV")
        for i, row in enumerate(strings.get("Y", ()), 1):
            yield from (("Y", f"{i}{separator}{j}", value) for j, value in enumerate(row, 1) if value != "0")


def _broken(formula: str) -> str:
    """In lines that break before a sign. Brackets are plain, as sized ones cannot span lines."""
    lines = [""]
    for term in _summands(re.sub(r"\\(left|right)\b", "", formula), "{}", "()"):
        for piece in _summands(term, "{}") if _printed_width(term) > _WIDEST_LINE else [term]:
            if lines[-1] and _printed_width(lines[-1] + piece) > _WIDEST_LINE:
                lines.append("")
            lines[-1] += piece
    return (_NEW_ROW + r"&\quad").join(lines)


def _summands(formula: str, *brackets: str) -> Iterator[str]:
    """Cut before each sign that is outside those brackets."""
    term = ""
    for piece in re.split(r"(?= [-+] )", formula):
        term += piece
        if all(term.count(pair[0]) == term.count(pair[1]) for pair in brackets):
            yield term
            term = ""


def _printed_width(formula: str) -> int:
    return len(re.sub(r"\\(frac|d?dot|mathrm)|[\\{}_^ ]", "", formula))


def _latex_name(name: str) -> str:
    stem, index = re.split(r"(?=\d|$)", name, maxsplit=1)
    stem = {"qd": r"\dot{q}", "qdd": r"\ddot{q}", "Ir": r"I^{\mathrm{r}}"}.get(stem, stem)
    return f"{stem}_{{{index.replace('_', ',')}}}" if index else stem
