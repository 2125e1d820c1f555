"""A pytest plugin that, once the tests are collected, forks for each mutant and runs those that reach it."""

import gc
import json
import os
import resource
import signal
import time
from collections import defaultdict
from pathlib import Path
from types import FunctionType

from hypothesis import Phase, settings

from parity_tests.mutation import mutants
from parity_tests.mutation.measuring import clear_caches
from parity_tests.mutation.results import IMPORT, MEASURED, RESULTS, SURVIVED, equivalents, load

MEMORY_LIMIT = 16 << 30  # a mutant may ask for any amount
WARM_UP = ("[cpu-pointwise-erf]", "optim.sgd_momentum_variants", "autograd.pow_at_zero")  # for lazy imports


def pytest_addoption(parser):
    parser.addoption("--mutation", type=json.loads, help="the options of `python -m parity_tests.mutation`")


def pytest_sessionstart():
    """A failure need not be shrunk."""
    from minitorch.testing import searching

    searching._SHRINK_ATTEMPTS = 0
    settings.register_profile("mutation", settings.default, phases=[Phase.explicit, Phase.generate])
    settings.load_profile("mutation")


def run(item):
    """Whether the test passes."""
    failures = item.session.testsfailed
    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return item.session.testsfailed == failures


class Trials:
    def __init__(self, session, seconds):
        self.items = {item.nodeid: item for item in session.items}
        self.seconds = seconds
        self.measured = load(MEASURED)
        self.reaching = defaultdict(set)
        for test, facts in self.measured.items():
            if test == IMPORT or (facts["passed"] and test in self.items):
                for file, lines in facts["lines"].items():
                    for line in lines:
                        self.reaching[file, line].add(test)
        self.functions = [each for each in gc.get_objects() if type(each) is FunctionType]
        self.passes_alone = {}

    def tests_of(self, mutant):
        return set().union(*(self.reaching[str(mutant.path), line] for line in mutant.lines))

    def judge(self, mutant):
        """The test that catches a mutant, or SURVIVED, or None if it cannot be installed."""
        word = mutant.function.rpartition(".")[2].strip("_")

        def promise(test):  # the op's own record first, then the cheapest
            return not test.endswith(f"-{word}]"), self.measured[test]["seconds"], test

        tests = sorted(self.tests_of(mutant) - {IMPORT}, key=promise)
        while (verdict := self.fork(mutant, tests)) in tests:
            if verdict not in self.passes_alone:  # a failure counts only if the mutant is its cause
                self.passes_alone[verdict] = self.fork(None, [verdict]) == SURVIVED
            if self.passes_alone[verdict]:
                break
            tests.remove(verdict)
        return verdict

    def fork(self, mutant, tests):
        """The child names each test before it runs it, so the last name tells of a crash or a hang too."""
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                self.attempt(mutant, tests, lambda text: os.write(writer, f"{text}\n".encode()))
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            said = pipe.read().splitlines()
        os.waitpid(child, 0)
        return said[-1] if said else None

    def attempt(self, mutant, tests, say):
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
        if mutant and not mutants.install(mutant, self.functions):
            return
        for test in tests:
            if time.process_time() > self.seconds:
                break
            say(test)
            signal.setitimer(signal.ITIMER_PROF, 5 + 5 * self.measured[test]["seconds"])  # ends the process
            signal.alarm(600)  # a deadlock uses no CPU time
            if not run(self.items[test]):
                return
        say(SURVIVED)


def pytest_runtestloop(session):
    options = session.config.getoption("--mutation")
    for item in session.items:
        if any(part in item.nodeid for part in WARM_UP):
            run(item)
    clear_caches()
    trials = Trials(session, options["seconds"])
    every = mutants.all_mutants(Path("minitorch").resolve())
    candidates = [each for each in every if each.in_lambda or trials.tests_of(each) != {IMPORT}]
    results, excused = load(RESULTS), equivalents()
    gc.freeze()  # so that a child's collections do not copy the parent's memory
    for mutant in mutants.sample(candidates, options["count"], options["seed"]):
        known = results.get(mutant.name)
        again = known and known["by"] == SURVIVED and options["survivors"] and mutant.name not in excused
        if not known or again:
            verdict = trials.judge(mutant)
            facts = {"line": mutant.node.lineno, "formula": mutant.in_formula, "first": verdict}
            results[mutant.name] = (known or facts) | {"by": verdict}
            RESULTS.write_text(json.dumps(results, indent=1))
    return True
