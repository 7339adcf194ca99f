"""`python -m unittest` that also writes JUnit XML: `python unittest_junit.py REPORT ARGUMENT...`.

It is copied beside a work folder and run by the project's own Python, which may be old and lacks our packages.
"""

from __future__ import annotations

import os
import sys
import unittest
from xml.etree import ElementTree


class _Result(unittest.TextTestResult):
    def startTestRun(self) -> None:
        self.failfast = False
        self.started: list[unittest.TestCase] = []

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.started.append(test)


class _Runner(unittest.TextTestRunner):
    resultclass: type = _Result


def _write(result: _Result, report: str) -> None:
    marks = {test.id(): "" for test in result.started}
    unpassed = [(test, "skipped") for test, _ in result.skipped + result.expectedFailures]
    unpassed += [(test, "failure") for test, _ in result.failures + result.errors]
    unpassed += [(test, "failure") for test in result.unexpectedSuccesses]
    for test, mark in unpassed:
        test = getattr(test, "test_case", test)  # a subtest counts for its test
        stands_in = not isinstance(test, unittest.TestCase) or type(test).__module__ == "unittest.loader"
        marks[test.id()] = "error" if stands_in else mark  # for a module or a class that could not be set up

    suite = ElementTree.Element("testsuite")
    for name, mark in marks.items():
        case = ElementTree.SubElement(suite, "testcase", name=name)
        if mark:
            ElementTree.SubElement(case, mark)
    ElementTree.ElementTree(suite).write(report, encoding="utf-8")


def main() -> None:
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        sys.path[0] = os.getcwd()  # as -m does
    report = sys.argv.pop(1)
    result = unittest.main(module=None, testRunner=_Runner, exit=False).result
    assert isinstance(result, _Result)
    _write(result, report)
    sys.exit(not result.wasSuccessful())


if __name__ == "__main__":
    main()
