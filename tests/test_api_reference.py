"""The API reference is current, and has something to say about every public name."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import armwright as aw


@pytest.fixture(scope="module")
def reference():
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "tools" / "api_reference.py"))


def test_it_covers_every_export(reference):
    assert sorted(found.name for found in reference.exported()) == sorted(aw.__all__)


def test_every_public_name_and_method_has_a_docstring(reference):
    everything = [part for found in reference.public_objects() for part in (found, *reference.methods(found))]
    assert sorted({found.path for found in everything if not reference.docstring(found)}) == []


def test_the_page_is_current(reference):
    current = reference.PAGE.read_text("utf-8") == reference.page()
    assert current, "Run python tools/api_reference.py."
