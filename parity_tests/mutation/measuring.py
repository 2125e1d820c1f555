"""A pytest plugin that notes, for each test not yet measured, what it costs and which lines it runs."""

import functools
import json
import sys
import time
from collections import defaultdict

import coverage
import pytest

from parity_tests.mutation.mutants import TARGETS
from parity_tests.mutation.results import IMPORT, MEASURED, load


def clear_caches():
    """Else only the first test to call a cached function would run its lines."""
    for name, module in list(sys.modules.items()):
        if name.startswith("minitorch"):
            for value in list(vars(module).values()):
                if type(value) is type(functools.cache(len)):
                    value.cache_clear()


class Measuring:
    def __init__(self):
        self.measured = load(MEASURED)
        self.new = {} if self.measured else {IMPORT: {"seconds": 0, "passed": False}}
        include = [f"minitorch/{pattern}" for pattern in TARGETS]
        self.coverage = coverage.Coverage(data_file=None, include=include, config_file=False)
        self.coverage.start()

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.nodeid not in self.measured]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        clear_caches()
        self.coverage.switch_context(item.nodeid)
        start, failures = time.process_time(), item.session.testsfailed
        result = yield
        passed = item.session.testsfailed == failures
        self.new[item.nodeid] = {"seconds": time.process_time() - start, "passed": passed}
        return result

    def pytest_sessionfinish(self):
        self.coverage.stop()
        data, lines = self.coverage.get_data(), defaultdict(lambda: defaultdict(list))
        for file in data.measured_files():
            for line, tests in data.contexts_by_lineno(file).items():
                for test in tests:
                    lines[test][file].append(line)
        new = {test: facts | {"lines": lines[test]} for test, facts in self.new.items()}
        MEASURED.write_text(json.dumps(self.measured | new))


def pytest_configure(config):
    config.pluginmanager.register(Measuring())
