"""Compiling C and C++ in tests."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion", "-Wshadow"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def needs(program):
    return pytest.mark.skipif(shutil.which(program) is None, reason=f"{program} is not installed")


def run(*command, cwd=None, status=0):
    """The output of a command that must end with that status."""
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == status, (done.stdout + done.stderr)[-4000:]
    return done.stdout


def library(source, *flags):
    """A C file, compiled strictly and loaded."""
    target = source.with_suffix(".so")
    run("gcc", *STRICT, *flags, "-shared", "-fPIC", source, "-o", target, "-lm")
    return ctypes.CDLL(str(target))


def pointer(array):
    return None if array is None else np.asarray(array).ctypes.data_as(ctypes.c_void_p)
