"""The test run fails on an unexpected skip and on a test that hangs, and the benchmarks stay importable."""

import ast
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("def test(): pytest.skip('the folder ../shared is absent')", "1 skipped"),
        ("def test(): pytest.skip('gcc is not installed')", "1 failed"),
        ("@pytest.mark.skipif(True, reason='slow')\ndef test(): ...", "1 error"),
        ("pytest.importorskip('no_such_module')", "1 error"),
    ],
)
def test_only_expected_skips_pass(source, outcome, tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_it.py").write_text(f"import pytest\n{source}\n")
    command = [sys.executable, "-m", "pytest", "-q", "--strict-skips", "--disable-plugin-autoload"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert outcome in done.stdout
    assert (done.returncode == 0) == ("skipped" in outcome)


def test_every_test_has_a_time_limit(pytestconfig):
    assert 0 < float(pytestconfig.getini("timeout")) <= 300


def test_the_benchmarks_import_only_what_exists():
    """They need peers that CI lacks, so nothing else would notice."""
    sources = (path.read_text("utf-8") for path in Path(__file__).parents[1].glob("benchmarks/*.py"))
    imports = [x for source in sources for x in ast.walk(ast.parse(source)) if isinstance(x, ast.ImportFrom)]
    ours = {
        f"{x.module}.{name.name}" for x in imports if x.module.startswith("armwright") for name in x.names
    }
    assert ours
    for name in ours:
        pkgutil.resolve_name(name)
