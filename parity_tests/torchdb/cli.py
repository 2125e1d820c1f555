"""Command line: choose the entries, run them, print the figure."""

import argparse
import collections
import dataclasses
import importlib
import math
import random
import re
import time
import warnings
from pathlib import Path

import torch

from parity_tests import torchdb

from .bridge import DTYPES, Library, lookup
from .harness import SEPARATE, OutOfTime, Tally, Timeout, alarm, summarize

IMPORT_TIMEOUT = 120


def _shard(text):
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("expected i/n with 1 <= i <= n")
    return int(match[1]), int(match[2])


def _dtypes(text):
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(DTYPES):
        raise argparse.ArgumentTypeError(f"choose from {','.join(DTYPES)}")
    return [getattr(torch, name) for name in names]


def _names(path):
    try:
        lines = Path(path).read_text().splitlines()
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return {line.split("#")[0].strip().removeprefix("torch.") for line in lines} - {""}


def _regex(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        "python -m parity_tests.torchdb",
        description=torchdb.__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    add = parser.add_argument
    add("suite", choices=["ops", "modules", "optims"])
    add("--subject", default="minitorch", metavar="MODULE", help="default: %(default)s")
    add("--device", default="cpu", help="the subject's device; the oracle stays on the CPU")
    add("--dtypes", type=_dtypes, default="float32,float64,int64,bool", help="default: %(default)s")
    add("--names", type=_names, metavar="FILE", help="only these dotted names, one a line")
    add("--only", type=_regex, metavar="REGEX", help="only entries whose name matches")
    add("--max-samples", type=int, metavar="N", help="for each entry, dtype and set of samples")
    add("--no-reference", dest="reference", action="store_false", help="skip reference_inputs")
    add("--shard", type=_shard, default="1/1", metavar="i/n", help="i counts from 1")
    add("--seconds", type=float, default=math.inf, metavar="S", help="stop after this long")
    add("--seed", type=int, default=0, help="for the order of entries and --max-samples")
    add("--timeout", type=float, default=10, metavar="S", help="for one sample (default: 10)")
    add("--min", type=float, default=0, metavar="PERCENT", help="exit 1 if fewer entries pass")
    add("--verbose", action="store_true", help="describe each entry's first failing sample")
    add("--list", action="store_true", help="print the selected entries' names and stop")
    return parser.parse_args(argv)


def select(options, module):
    suite = importlib.import_module(f"{__package__}.{options.suite}")
    entries = sorted(suite.entries(options.dtypes), key=lambda entry: entry.name)
    if options.names is not None:
        listed = ([s for s in e.spellings + e.aliases if s in options.names] for e in entries)
        entries = [dataclasses.replace(e, spellings=s) for e, s in zip(entries, listed) if s]
    else:
        entries = [e for e in entries if any(lookup(module, s) is not None for s in e.spellings)]
    if options.only:
        entries = [entry for entry in entries if options.only.search(entry.name)]
    index, count = options.shard
    entries = entries[index - 1 :: count]
    random.Random(options.seed).shuffle(entries)
    return entries


def _percent(part, whole):
    """Rounded down, so that 100.0 means all."""
    return f"{1000 * part // whole / 10 if whole else 0:.1f}%"


class Report:
    def __init__(self, verbose):
        self.verbose = verbose
        self.names = {"pass": [], "fail": [], "missing": [], "untested": []}
        self.total, self.passed = collections.Counter(), collections.Counter()
        self.skipped = 0

    def add(self, name, tally):
        status = "fail" if tally.failures else "pass" if tally.total else "untested"
        self.names[status].append(name)
        self.total += tally.total
        self.passed += tally.passed
        self.skipped += tally.skipped
        if self.verbose:
            for kind, text in tally.first_failure.items():
                label = "note" if kind in SEPARATE else "FAIL"
                counts = f"{tally.total[kind] - tally.passed[kind]}/{tally.total[kind]}"
                print(f"{label} {name} [{kind}, {counts} fail] {text}", flush=True)

    def counts(self):
        return [len(self.names[status]) for status in ("pass", "fail", "missing")]

    def print(self, suite, unreached):
        titles = {"fail": "failing", "untested": "no usable sample, not counted"}
        for status, title in (titles | ({"missing": "missing"} if self.verbose else {})).items():
            if self.names[status]:
                print(f"{title}: {' '.join(sorted(self.names[status]))}")
        for kind in sorted(self.total, key=lambda kind: (kind in SEPARATE, kind)):
            passed, total = self.passed[kind], self.total[kind]
            note = " (separate figure)" if kind in SEPARATE else ""
            print(f"  {kind}{note}: {passed:,}/{total:,} = {_percent(passed, total)}")
        print(f"  skipped, because torch raises or they are out of scope: {self.skipped:,}")
        good, bad, missing = self.counts()
        passed, total = (
            sum(n for kind, n in counter.items() if kind not in SEPARATE)
            for counter in (self.passed, self.total)
        )
        print(
            f"{suite}: {good}/{good + bad + missing} entries pass, {bad} fail, {missing} missing; "
            f"{_percent(passed, total)} of {total:,} samples of present entries"
            + (f"; out of time, {unreached} entries not reached" if unreached else "")
        )


def score(entries, subject, options, deadline):
    report = Report(options.verbose)
    for index, entry in enumerate(entries):
        spelling = next((s for s in entry.spellings if lookup(subject.module, s) is not None), None)
        if spelling is None:
            report.names["missing"].append(entry.name)
            continue
        tally = Tally(options, deadline)
        try:
            entry.run(spelling, subject, tally)
        except OutOfTime:
            return report, len(entries) - index
        report.add(entry.name, tally)
    return report, 0


def main(argv=None):
    options = parse_arguments(argv)
    deadline = time.monotonic() + options.seconds
    torch.set_num_threads(1)
    try:
        with alarm(IMPORT_TIMEOUT):
            subject = Library(importlib.import_module(options.subject), options.device)
    except (Exception, SystemExit, Timeout) as error:
        print(f"{options.suite}: cannot import {options.subject}: {summarize(error)}")
        return 1

    entries = select(options, subject.module)
    if options.list:
        print(*sorted({entry.spellings[0] for entry in entries}), sep="\n")
        return 0

    warnings.simplefilter("ignore")
    if options.device != "cpu":  # the oracle is a CPU, which never rounds a convolution to TF32
        subject.module.backends.cudnn.allow_tf32 = False
    report, unreached = score(entries, subject, options, deadline)
    report.print(options.suite, unreached)
    good, *others = report.counts()
    return int(100 * good < options.min * max(good + sum(others), 1))
