import os
import re
import signal

import pytest

# Before NumPy and PyTorch load: beside parallel test workers, their threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# What no install step can supply. Any other skip means that a test has silently stopped running.
EXPECTED_SKIPS = re.compile(
    r"there is no NVIDIA GPU$|the real driver is loaded|this PyTorch has no CUDA|could not import 'cupy'"
    r"|this CPU cannot run|the folder \.\./shared is absent|this clone lacks the release's commit"
)


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on a skip that is not expected")


def failed_if_unexpected(report, config):
    if report.skipped and config.getoption("strict_skips") and not EXPECTED_SKIPS.search(report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"An unexpected skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return failed_if_unexpected((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return failed_if_unexpected((yield), collector.config)
