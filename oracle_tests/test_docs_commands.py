"""The docs' examples run as they are shown, and their links lead somewhere."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command import FIXTURES
from tools import tool

ROOT = FIXTURES.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TIME = re.compile(r"(?<=--time )\d+")
OUTSIDE_TOOL = re.compile(r"\b(?:(?:mlir-opt|mlir-runner|FileCheck)-\d+|iree-(?:opt|compile|run-module)|gcc|cc)\b")
VERDICTS = re.findall(r"^\| (\d) \| `([a-z-]+)` \|", (ROOT / "docs" / "commands.md").read_text("utf-8"), re.MULTILINE)
STATUSES = {verdict: status for status, verdict in VERDICTS}
AT_HAND = {*sys.stdlib_module_names, "tosaref", "numpy", "ml_dtypes", "hypothesis", "pytest"}
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, language):
    return [text for kind, text in BLOCK.findall(page.read_text("utf-8")) if kind == language]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def run(folder, *command):
    """The exit status, and all that was printed."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, text=True, timeout=300, **streams)
    return done.returncode, done.stdout


def prepare(folder, example):
    for name in OUTSIDE_TOOL.findall(example):
        tool(name)
    shutil.copytree(FIXTURES, folder / "fixtures")


def matches(shown, printed):
    """`...` stands for any text, and on a line of its own for any number of lines."""
    lines = (
        r"(?:.*\n)*?" if line.strip() == "..." else r"(?s:.*?)".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.rstrip().splitlines()
    )
    return bool(re.fullmatch("".join(lines), printed.rstrip() + "\n"))


def promised_status(command, shown):
    """That of a comment `# exits N`, else that of the verdict which the output begins with, else 0."""
    if comment := re.search(r"# exits (\d)$", command):
        return int(comment[1])
    return int(STATUSES.get(shown.partition(":")[0], 0))


def run_patiently(folder, command, wanted):
    """On a slow machine, a command that has found nothing within its `--time` gets more."""
    for factor in (1, 4, 16):
        longer = TIME.sub(lambda given, factor=factor: str(factor * int(given[0])), command)
        status, printed = run(folder, "bash", "-o", "pipefail", "-c", longer)
        if status == wanted or status not in (0, 5) or not TIME.search(command):
            break
    return status, printed


def scripts(page):
    """The Python blocks that import tosaref, and nothing that the tests lack."""
    found = []
    for text in (text for text in blocks(page, "python") if "tosaref" in text):
        nodes = list(ast.walk(ast.parse(text)))
        modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        if {"tosaref"} <= {module.partition(".")[0] for module in modules} <= AT_HAND:
            found.append(text)
    return found


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("ok: ...\n", "ok: fine\n\nnote: x\n", True),
        ("...\npass: a\n...\n", "pass: a\n", True),
        ("...\npass: a\n...\n", "x\npass: ab\ny\n", False),
        ("ok: ...\n", "mismatch: not ok: no\n", False),
        ("ok\n", "ok\nmore\n", False),
    ],
)
def test_only_dots_stand_for_other_text(shown, printed, same):
    assert matches(shown, printed) == same


@each([page for page in PAGES if blocks(page, "console")])
def test_commands_print_what_the_page_shows(page, tmp_path):
    sessions = blocks(page, "console")
    assert all(session.startswith("$ ") for session in sessions)
    steps = STEP.findall("".join(sessions))
    prepare(tmp_path, "\n".join(command for command, _ in steps))
    for command, shown in steps:
        wanted = promised_status(command, shown)
        status, printed = run_patiently(tmp_path, command, wanted)
        story = f"$ {command}\n{printed}\nstatus {status}"
        assert status == wanted, story
        assert "Traceback" not in printed and "tosaref failed" not in printed, story
        assert not shown.strip() or matches(shown, printed), story


@each([page for page in PAGES if scripts(page) and page.name != "add-an-operator.md"])  # See test_docs_guide.py.
def test_python_examples_run(page, tmp_path):
    text = "\n".join(scripts(page))
    prepare(tmp_path, text)
    (tmp_path / "example.py").write_text(text)
    runner = ["-m", "pytest"] if "\ndef test_" in text else []
    status, printed = run(tmp_path, sys.executable, *runner, "example.py")
    assert status == 0, printed


def test_the_lit_recipe_passes_and_catches_what_filecheck_misses(tmp_path):
    guide = ROOT / "docs" / "guides" / "test-a-lowering.md"
    [config] = [text for text in blocks(guide, "python") if "import lit" in text]
    [test] = blocks(guide, "mlir")
    lit = tool("lit-22")
    for name in OUTSIDE_TOOL.findall(config):
        tool(name)
    (tmp_path / "lit.cfg.py").write_text(config)
    (tmp_path / "right.mlir").write_text(test)
    # The planted fault takes the maximum of one operand with itself.
    planted = r"| sed -E 's/maxsi (%%\w+), %%\w+/maxsi \1, \1/' > %t.mlir"
    (tmp_path / "wrong.mlir").write_text(test.replace("-o %t.mlir", planted))
    _, printed = run(tmp_path, lit, "-v", ".")
    assert "PASS: lowerings :: right.mlir" in printed and "FAIL: lowerings :: wrong.mlir" in printed, printed
    assert "mismatch: result 0" in printed, printed


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
