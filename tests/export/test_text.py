"""Any text at all, through each kind of file and back."""

import ast
import random
import re
import xml.etree.ElementTree as ET

import yaml
from c_support import STRICT, needs, run

from armwright.export import text

PIECES = [
    *"\"'\\/*?\n\r\t\x01\x7f\x85#:-<>&%{}[] 0e",
    "*/",
    "/*",
    "??/",
    "]]>",
    "-->",
    "로봇",
    "🦾",
    "\u202e",
    "\u2028",
]
_rng = random.Random(0)
TEXTS = ["y", "null", "1e3", *("".join(_rng.choices(PIECES, k=_rng.randint(1, 8))) for _ in range(300))]


def unquoted(shown):
    return ast.literal_eval(shown) if shown[0] in "'\"" else shown


@needs("gcc")
def test_in_c(tmp_path):
    names = text.identifiers(TEXTS)
    lines = [
        f"/*{text.comment(x)}*/ // {text.comment(x)}\nconst char *{name} = {text.c_string(x)}; puts({name});"
        for x, name in zip(TEXTS, names, strict=True)
    ]
    source = "#include <stdio.h>\nint main(void) {\n" + "\n".join(lines) + "\n}\n"
    (tmp_path / "names.c").write_text(source, encoding="utf-8")
    run("gcc", *STRICT, "names.c", "-o", "names", cwd=tmp_path)
    assert run(tmp_path / "names") == re.sub("\r\n?", "\n", "".join(f"{x}\n" for x in TEXTS))


def test_in_yaml_and_xml():
    for x in TEXTS:
        document = f"# {text.comment(x)}\n{text.yaml_value(x)}: {text.yaml_value([x, 1e-7])}\n"
        assert yaml.safe_load(document) == {x: [x, 1e-7]}
        assert unquoted(ET.fromstring(f"<a>{text.xml_text(x)}</a>").text) == x
