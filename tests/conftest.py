"""Report every cmocka test as a pytest test.

cmocka cannot list its tests, so each program runs while pytest collects it.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("BUILD", "build")
TIMEOUT_S = 600


def is_asked_for(path, config):
    """pytest also collects the neighbours of the folders that it is given."""
    given = [(config.invocation_params.dir / arg.split("::")[0]).resolve() for arg in config.args]
    return any(path.is_relative_to(each) for each in given)


def pytest_collect_file(file_path, parent):
    is_test = any(map(file_path.match, ["unit/test_*.c", "unit/*/test_*.c", "verdict/*/test_*.c",
                                        "oracle/test_*.c"]))
    if is_test and is_asked_for(file_path, parent.config):
        return CmockaProgram.from_parent(parent, path=file_path)
    return None


def run(program):
    """Return the program's output, and what was wrong with the way it ended, if anything."""
    try:
        done = subprocess.run([program], cwd=ROOT, timeout=TIMEOUT_S, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "stdout"})
    except subprocess.TimeoutExpired as expired:
        return expired.output or b"", f"still running after {TIMEOUT_S} s"
    except OSError as error:
        return b"", f"{error}: run make test-programs"
    if done.returncode < 0:
        return done.stdout, f"killed by signal {-done.returncode}"
    return done.stdout, f"exit status {done.returncode}" if done.returncode else None


class CmockaProgram(pytest.File):
    def collect(self):
        output, fault = run(BUILD / self.path.relative_to(ROOT).with_suffix(""))
        output = output.decode(errors="replace")
        parts = re.split(r"\[ RUN      \] (.*)\n", output)
        # A test that does not say it passed has failed, so a crash is charged to its test.
        tests = [
            CmockaTest.from_parent(self, name=name, report=f"{text}{fault or ''}",
                                   passed=f"[       OK ] {name}\n" in text)
            for name, text in zip(parts[1::2], parts[2::2])
        ]
        if not tests or (fault and all(test.passed for test in tests)):
            tests.append(CmockaTest.from_parent(self, name="program", passed=False,
                                                report=f"{output}{fault or 'no test ran'}"))
        return tests


class CmockaTest(pytest.Item):
    def __init__(self, *, passed, report, **kwargs):
        super().__init__(**kwargs)
        self.passed = passed
        self.report = report

    def runtest(self):
        if not self.passed:
            pytest.fail(self.report, pytrace=False)

    def reportinfo(self):
        return self.path, None, self.name


def pytest_collection_modifyitems(items):
    """The tests of harm need the quietest machine, so they wait for what CI runs alongside."""
    items.sort(key=lambda item: item.path.is_relative_to(ROOT / "tests/e2e/harm"))
