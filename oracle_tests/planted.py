"""A wrapper around a real `mlir-opt` that plants one fault in what one pass gives."""

import sys

SCRIPT = """
import re, subprocess, sys
done = subprocess.run([TOOL, *sys.argv[1:]], stdout=subprocess.PIPE, text=True)
passes = [name for word in sys.argv if word.startswith("--pass-pipeline") for name in re.findall(r"[\\w-]+", word)]
print(re.sub(OLD, NEW, done.stdout) if STEP in passes else done.stdout, end="")
if STEP in passes and "-o" in sys.argv and not done.returncode:
    with open(sys.argv[sys.argv.index("-o") + 1], "r+") as file:
        text = re.sub(OLD, NEW, file.read())
        file.seek(0), file.truncate(), file.write(text)
sys.exit(done.returncode)
"""


def faulty_compiler(folder, tool, step, old, new):
    """Wherever the pass `step` has run, `new` stands in the output for each match of `old`."""
    path = folder / "faulty-opt"
    path.write_text(f"#!{sys.executable} -IS\nTOOL, STEP, OLD, NEW = {(tool, step, old, new)!r}\n{SCRIPT}")
    path.chmod(0o755)
    return path


def moody_compiler(folder, tool, mood, fault=("", "", "")):
    """Runs the Python lines `mood`, which see the program as `text`, before it acts as a `faulty_compiler`."""
    path = faulty_compiler(folder, tool, *fault)
    call = f"import os, time; text = sys.stdin.read()\n{mood}done = subprocess.run(input=text, args="
    path.write_text(path.read_text().replace("done = subprocess.run(", call))
    return path
