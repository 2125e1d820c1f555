"""Reading the documentation: its code blocks, links and headings.

`python parity_tests/docs/doc_pages.py FILE` runs the examples of a page, or of a module's docstrings.
"""

import ast
import doctest
import importlib
import re
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest import TestCase

ROOT = Path(__file__).resolve().parents[2]

FENCE = re.compile(
    r"^(?: *<!-- (?P<note>[^\n]*?) -->\n+)?"
    r"(?P<indent> *)(?P<ticks>`{3,})(?P<language>[\w-]*)[^\n]*\n(?P<code>.*?)^(?P=indent)(?P=ticks)$",
    re.MULTILINE | re.DOTALL,
)
LINK = re.compile(r"\[(?P<text>(?:`[^`]*`|[^\]\[`])*)\]\((?P<target>[^)\s]+)[^)]*\)")


@dataclass
class Block:
    """A fenced block, with the comment just above it, if any."""

    language: str
    code: str
    line: int
    note: str

    @property
    def quoted_file(self):
        return ROOT / self.note.removeprefix("source: ") if self.note.startswith("source: ") else None

    @property
    def is_example(self):
        return self.language in ("pycon", "python") and self.quoted_file is None


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(text):
    return [
        Block(
            m["language"], textwrap.dedent(m["code"]), text.count("\n", 0, m.start("code")), m["note"] or ""
        )
        for m in FENCE.finditer(text)
    ]


def links(text):
    """(text, target) for each link and image outside code."""
    prose = FENCE.sub("", text)
    # A code span comes first in the pattern, so that `table[i](x)` is no link.
    found = [(m["text"], m["target"]) for m in re.finditer(f"`[^`]*`|{LINK.pattern}", prose) if m["target"]]
    return found + [("", target) for target in re.findall(r'<img [^>]*src="([^"]+)"', prose)]


def anchors(text):
    """The anchors that GitHub gives the headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)$", FENCE.sub("", text), re.MULTILINE):
        found.append(re.sub(r"[^\w\- ]", "", LINK.sub(r"\1", heading).lower()).replace(" ", "-"))
    return {f"{slug}-{n}" if (n := found[:i].count(slug)) else slug for i, slug in enumerate(found)}


def defined_names(source):
    """The functions, classes and variables of a module; those of a class also as `Class.name`."""

    def names(body):
        for node in body:
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                yield node.name
            if isinstance(node, ast.ClassDef):
                for member in names(node.body):
                    yield from (member, f"{node.name}.{member}")
            if isinstance(node, (ast.Assign, ast.AnnAssign)):
                for part in ast.walk(node):
                    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                        yield part.id

    return set(names(ast.parse(source).body))


def is_quote_of(quote, source):
    """Whether the lines of `quote` follow each other in `source`. A line `...` stands for any number."""

    def lines(text):
        return "".join(f"\n{line.strip()}\n" for line in text.strip().splitlines())

    source, position = lines(source), 0
    for piece in re.split(r"^ *\.\.\.$", quote, flags=re.MULTILINE):
        position = source.find(lines(piece), position)
        if position < 0:
            return False
        position += len(lines(piece))
    return True


def run_script(block, name, namespace):
    code = compile("\n" * block.line + block.code, name, "exec")
    if block.note.startswith("raises: "):
        with TestCase().assertRaises(eval(block.note.removeprefix("raises: "), namespace)):
            exec(code, namespace)
    else:
        exec(code, namespace)


def run_blocks(examples, name, namespace, flags=doctest.ELLIPSIS):
    """Run blocks in one namespace, print what differs, and return the number of failures."""
    runner = doctest.DocTestRunner(optionflags=flags, verbose=False)
    for block in examples:
        if block.language == "python":
            run_script(block, name, namespace)
        else:
            test = doctest.DocTestParser().get_doctest(
                block.code, {}, f"block_{block.line}", name, block.line
            )
            test.globs = namespace  # get_doctest would have copied it
            runner.run(test, clear_globs=False)
    return runner.failures


def run_file(path):
    if path.suffix == ".py":
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        return doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS).failed
    page = sys.modules["__main__"] = type(sys)("__main__")  # so that the page's classes can be pickled
    return run_blocks([block for block in blocks(read(path)) if block.is_example], str(path), vars(page))


if __name__ == "__main__":
    sys.path[:1] = ["", str(ROOT)]
    sys.exit(1 if run_file(Path(sys.argv.pop()).resolve()) else 0)
