"""Campaigns against a real `mlir-opt` in a wrapper that plants faults, so that the right answer is known."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count

import pytest
from command import FIXTURES, reported, said
from planted import faulty_compiler, moody_compiler
from tools import mlir_opt

from tosaref.compilers import Compiler
from tosaref.compilers.batches import compile_each
from tosaref.compilers.pipelines import parse_pipeline
from tosaref.workflows.fuzz.backlog import Item
from tosaref.workflows.fuzz.campaign import Campaign
from tosaref.workflows.fuzz.ledger import Ledger
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.fuzz.workers import Workers

LOWERING = "func.func(tosa-to-linalg)"
BITS = ["--pipeline", LOWERING, "--ops", "bitwise_and,bitwise_or,bitwise_not", "--types", "i8"]
PATIENCE = 150
"""Seconds. Campaigns are stopped when they have done what a test waits for, however slow the machine is."""
TWO_BUGS = ("tosa-to-linalg", "arith.(andi|ori)", "arith.addi")


def two_bugs(folder):
    return faulty_compiler(folder, mlir_opt(22), *TWO_BUGS)


def bugs(folder):
    cases = (json.loads(path.read_text()) for path in folder.glob("*/case.json"))
    return sorted(name for case in cases for name in case["cause"]["operators"])


def ledger(folder):
    path = folder / "campaign.json"
    return json.loads(path.read_text()) if path.exists() else {"verdicts": {}, "causes": {}, "events": {}}


def until(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)


@pytest.fixture
def campaign(tmp_path):
    def start(tool, *options, folder="found"):
        command = [sys.executable, "-m", "tosaref", "fuzz", "--opt", tool, "--time", PATIENCE, "-o", folder, "--json"]
        process = subprocess.Popen([*map(str, [*command, *options])], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


def stopped(process, condition):
    until(condition, process)
    process.send_signal(signal.SIGINT)
    report = json.load(process.stdout)
    return process.wait(), report


def function(body):
    return f"func.func @main(%x: i32) -> i32 {{\n  {body}\n  return %y : i32\n}}\n"


def test_each_program_of_a_batch_keeps_its_own_fate(tmp_path):
    fates = "if 'muli' in text: os.abort()\nif 'divsi' in text: time.sleep(600)\n"
    tool = moody_compiler(tmp_path, mlir_opt(22), fates)
    for odd, verdict in {"muli": "compiler-crash", "divsi": "inconclusive", "addf": "declined"}.items():
        names = ["addi", "andi", odd, "ori", "subi"]
        texts = [function(f"%y = arith.{name} %x, %x : i32") for name in names]
        outputs = compile_each(Compiler(str(tool), 2 if odd == "divsi" else PATIENCE), texts, parse_pipeline("cse"))
        assert outputs.pop(2).verdict == verdict
        assert all(f"arith.{name} " in out and "@main(" in out for name, out in zip(names[:2] + names[3:], outputs))


def test_each_bug_gets_one_reduced_case_and_known_ones_are_left_out(tmp_path, campaign):
    tool, found, again = two_bugs(tmp_path), tmp_path / "found", tmp_path / "again"
    status, report = stopped(campaign(tool, *BITS), lambda: sum(ledger(found)["causes"].values()) >= 5)
    assert status == 1
    assert bugs(found) == ["tosa.bitwise_and", "tosa.bitwise_or"]
    assert set(report["coverage"]) == {"tosa.bitwise_and", "tosa.bitwise_or", "tosa.bitwise_not"}
    assert report["programs"]["tried"] > report["programs"]["failed"] > 0
    assert reported("replay", found, "--opt", tool)[0] == 0

    # A case that no campaign wrote has no cause on record.
    [known] = found.glob("*-and")
    record = json.loads((known / "case.json").read_text())
    (known / "case.json").write_text(json.dumps({key: record[key] for key in ("release", "pipeline", "kind")}))
    process = campaign(tool, *BITS, "--known", known, "--seed", 1, folder="again")
    _, report = stopped(process, lambda: len(ledger(again)["causes"]) >= 2)
    assert bugs(again) == ["tosa.bitwise_or"]
    assert report["known"] == [str(known)]


def test_a_crash_is_filed_with_the_operator_that_causes_it(tmp_path, campaign):
    mood, found = "if 'bitwise_not' in text and 'tosa-to-linalg' in str(sys.argv): os.abort()\n", tmp_path / "found"
    tool = moody_compiler(tmp_path, mlir_opt(22), f"if '// -----' in text: sys.exit(0)\n{mood}")
    process = campaign(tool, "--pipeline", LOWERING, "--ops", "bitwise_not", "--types", "i8")
    status, report = stopped(process, lambda: bugs(found) or (found / "unjudged").exists())
    assert (status, bugs(found), report["programs"]["inconclusive"]) == (1, ["tosa.bitwise_not"], 0)


def test_a_right_compiler_is_ok_when_the_time_is_up(tmp_path):
    for seconds in (3, 15, PATIENCE):  # A slow machine needs longer for its first batch.
        status, report = reported("fuzz", "--opt", mlir_opt(22), *BITS, "--time", seconds, "-o", tmp_path / "found")
        if report["programs"]["tried"]:
            break
    assert (status, report["cases"]) == (0, [])
    assert report["programs"]["ok"] > 0


def test_a_compiler_that_declines_everything_is_not_ok(tmp_path, campaign):
    tool = moody_compiler(tmp_path, mlir_opt(22), "'--version' in sys.argv or sys.exit('error: no')\n")
    status, report = stopped(campaign(tool, *BITS), lambda: "declined" in ledger(tmp_path / "found")["verdicts"])
    assert (status, report["programs"]["ok"]) == (5, 0)


def test_a_campaign_that_is_killed_resumes_with_what_it_had_found(tmp_path, campaign):
    tool, found = two_bugs(tmp_path), tmp_path / "found"
    process = campaign(tool, *BITS)
    until(lambda: ledger(found)["verdicts"], process)
    process.kill()
    process.wait()
    tried = sum(ledger(found)["verdicts"].values())
    # From here on nothing that fails is generated, so the bugs can only come from the folder.
    process = campaign(tool, "--pipeline", LOWERING, "--ops", "bitwise_not")
    _, report = stopped(process, lambda: len(bugs(found)) >= 2 and sum(ledger(found)["verdicts"].values()) > tried)
    assert bugs(found) == ["tosa.bitwise_and", "tosa.bitwise_or"]
    assert report["programs"]["failed"] > 0


def first_batch_meets(mishap):
    """A mood that does `mishap` on the first batch, and leaves the file `again` when that batch comes once more."""
    return (
        "if '// -----' in text:\n"
        "    if not os.path.exists('first'):\n"
        "        open(str(os.getpid()), 'w').write(text); os.rename(str(os.getpid()), 'first')\n"
        f"        {mishap}\n"
        "    elif open('first').read() == text: open('again', 'w')\n"
    )


def test_the_job_of_a_killed_worker_is_run_again(tmp_path, campaign):
    mood, found = first_batch_meets("os.kill(os.getppid(), 9)"), tmp_path / "found"
    process = campaign(moody_compiler(tmp_path, mlir_opt(22), mood, TWO_BUGS), *BITS, "--jobs", 2)
    status, _ = stopped(process, lambda: (tmp_path / "again").exists() and len(bugs(found)) == 2)
    assert (status, bugs(found)) == (1, ["tosa.bitwise_and", "tosa.bitwise_or"])
    assert ledger(found)["events"]["lost jobs"] >= 1


def test_an_interrupted_job_is_run_again_on_resuming(tmp_path, campaign):
    tool, found = moody_compiler(tmp_path, mlir_opt(22), first_batch_meets("time.sleep(600)")), tmp_path / "found"
    _, report = stopped(campaign(tool, *BITS, "--timeout", PATIENCE), (tmp_path / "first").exists)
    assert report["programs"]["tried"] == 0
    stopped(campaign(tool, *BITS), lambda: ledger(found)["verdicts"])
    assert (tmp_path / "again").exists()


def test_a_campaign_outlives_a_compiler_that_hangs_on_one_program(tmp_path, campaign):
    mood = (
        "bodies = [re.sub(r'@\\w+', '', part).strip() for part in text.split('// -----')]\n"
        "if len(bodies) > 1 and not os.path.exists('fatal'): open('fatal', 'w').write(max(bodies, key=len))\n"
        "if text and open('fatal').read() in bodies: time.sleep(600)\n"
    )
    tool, found = moody_compiler(tmp_path, mlir_opt(22), mood, TWO_BUGS), tmp_path / "found"
    process = campaign(tool, *BITS, "--timeout", 3)
    _, report = stopped(process, lambda: "hang" in ledger(found)["verdicts"] and len(bugs(found)) == 2)
    assert report["programs"]["hung"] >= 1
    kept = (found / "unjudged" / "hang" / "before.mlir").read_text()
    assert kept.replace("@main", "").strip() == (tmp_path / "fatal").read_text()


def test_a_dask_cluster_needs_no_shared_folder(tmp_path, campaign):
    pytest.importorskip("distributed")
    tool, found = two_bugs(tmp_path), tmp_path / "found"
    schedule = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) { transform.yield }
    }"""
    (tmp_path / "idle.mlir").write_text(schedule)
    pipeline = f"{LOWERING},transform-preload-library{{transform-library-paths=idle.mlir}},transform-interpreter"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    homes = count()
    with ExitStack() as stack:

        def dask(*words):
            (home := tmp_path / f"machine-{next(homes)}").mkdir()
            command = [sys.executable, "-m", "dask", *words, *local]
            process = subprocess.Popen(command, cwd=home, env={**os.environ, "TMPDIR": str(home)})
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        card = tmp_path / "scheduler.json"
        scheduler = dask("scheduler", "--port", "0", "--scheduler-file", str(card))
        until(lambda: card.exists() and card.read_text().rstrip().endswith("}"), scheduler)
        address = json.loads(card.read_text())["address"]
        workers = [dask("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        process = campaign(tool, *BITS, "--pipeline", pipeline, "--scheduler", address)
        until(lambda: ledger(found)["verdicts"], process)
        workers[0].kill()
        status, _ = stopped(process, lambda: len(bugs(found)) == 2)
    assert (status, bugs(found)) == (1, ["tosa.bitwise_and", "tosa.bitwise_or"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--ops", "mull"], "tosa.mull"), (["--types", "i7"], "i7"), (["--pipeline", "no-such-pass"], "no-such-pass")],
)
def test_bad_options_are_named(tmp_path, options, cause):
    status, text = said("fuzz", "--opt", mlir_opt(22), "--time", PATIENCE, "-o", tmp_path / "found", *options)
    assert status == 2
    assert cause in text


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert said("fuzz", "--opt", mlir_opt(22), "--time", 1, "-o", tmp_path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_campaign_of_format_1_resumes_with_its_finding_and_counts(tmp_path):
    folder = shutil.copytree(FIXTURES / "campaigns" / "format-1", tmp_path / "found")
    tried = sum(ledger(folder)["verdicts"].values())
    status, report = reported("fuzz", "--opt", mlir_opt(22), *BITS, "--time", 2, "-o", folder)
    assert status == 1 and report["cases"] == [str(folder / "canonicalize-mul")]
    assert report["programs"]["tried"] >= tried > 0


def test_a_failure_whose_reduction_is_always_lost_stays_on_disk(tmp_path):
    target, parcel = Target("cat", None, 1), {"case.json": b"{}", "before.mlir": b"it"}
    campaign = Campaign(target, Ledger(tmp_path), 0, [], time.monotonic() + PATIENCE, None)
    campaign.backlog.urgent.append(Item(parcel, "a look"))
    campaign.last_hunt = 0

    class Losing(Workers):
        def submit(self, job):
            return super().submit(lambda: 1 / 0)

    campaign.run(Losing(), lambda: None)
    assert [(folder / "before.mlir").read_text() for folder in campaign.ledger.pending] == ["it"]
