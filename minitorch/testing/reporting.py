"""Pointing the op records at another engine, and reporting what they find."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from minitorch.testing.adapters import Adapter
from minitorch.testing.judging import KnownDifference
from minitorch.testing.records import Record, all_records
from minitorch.testing.searching import Outcome, applies, search

__all__ = ["report", "supported_records"]


def supported_records(adapter: Adapter) -> list[Record]:
    """The records that can run on a library: those for which its adapter finds a function."""
    return [record for record in all_records() if applies(record, adapter)]


def report(adapter: Adapter, known: Sequence[KnownDifference] = (), examples: int = 100) -> str:
    """Search every supported record, and return the findings as Markdown."""
    with warnings.catch_warnings(action="ignore"):  # the records divide by zero on purpose
        outcomes = [
            search(record, adapter, known=known, examples=examples) for record in supported_records(adapter)
        ]
    failed = _names([outcome for outcome in outcomes if outcome.failures])
    excused = [
        name for name in _names([outcome for outcome in outcomes if outcome.known]) if name not in failed
    ]
    agreed = [name for name in _names(outcomes) if name not in failed + excused]
    inputs = sum(outcome.valid for outcome in outcomes)
    lines = [
        f"# {adapter.name} beside torch",
        f"\n{len(_names(outcomes))} ops were compared on {inputs} inputs.\n",
        f"- **{len(agreed)} agree:** {', '.join(agreed) or 'none'}",
        f"- **{len(excused)} differ only in known ways:** {', '.join(excused) or 'none'}",
        f"- **{len(failed)} differ in new ways:** {', '.join(failed) or 'none'}",
    ]
    if known:
        lines += ["\n## Known differences\n", "| Difference | Seen in |", "|---|---|"]
    for difference in known:
        seen = ", ".join(_names([outcome for outcome in outcomes if difference in outcome.known]))
        reason = " ".join(difference.reason.split()).replace("|", "\\|")
        lines.append(f"| {reason} | {seen or 'not seen in this run'} |")
    for outcome in outcomes:
        for aspect, message in outcome.failures.items():
            lines += [
                f"\n## {outcome.record.name}: {aspect}\n",
                *(f"    {line}".rstrip() for line in message.splitlines()),
            ]
    return "\n".join(lines) + "\n"


def _names(outcomes: Sequence[Outcome]) -> list[str]:
    return sorted({outcome.record.name for outcome in outcomes})
