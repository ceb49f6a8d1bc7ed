"""Counts how many known bugs a campaign on each release finds.

    python benchmarks/rediscovery.py CASES -o DIR [--time 600] [--release 22 ...]

CASES holds case folders; the campaigns never see them. A bug counts as found if `fuzz --known` would take it and a
finding for the same. DIR gets a campaign for each release, and one that has had its time is not run again.
"""

import argparse
import json
from pathlib import Path

from tosaref.compilers import Compiler
from tosaref.files.case_folder import Case
from tosaref.report import table
from tosaref.workflows.fuzz.ledger import Ledger, recorded_cause
from tosaref.workflows.fuzz.parcels import packed
from tosaref.workflows.fuzz.session import fuzz
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.fuzz.triage import triage
from tosaref.workflows.replay import case_folders


def rows(release, known, folder, seconds, seed):
    tool = f"mlir-opt-{release}"
    target, state = Target(tool, Compiler(tool).version, 10), folder / "campaign.json"
    left = seconds - (json.loads(state.read_text())["seconds"] if state.exists() else 0)
    if left > 10:
        fuzz(target, folder, left, seed)
    found = {case.name: recorded_cause(case, target.version) for case in Ledger(folder).findings}
    for case in known:
        cause = triage(target, packed(case), 60).cause
        same = (name for name, other in found.items() if cause and (cause.explains(other) or other.explains(cause)))
        yield release, case.name, next(same, "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("-o", dest="folder", type=Path, required=True)
    parser.add_argument("--time", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--release", type=int, action="append")
    given = parser.parse_args()
    releases = {case: Case.read(case).release for case in case_folders([given.cases])}
    given.folder.mkdir(exist_ok=True)
    results = []
    for release in given.release or sorted(set(filter(None, releases.values()))):
        known = [case for case in releases if releases[case] == release]
        results += rows(release, known, given.folder / str(release), given.time, given.seed)
    print(table(results, ("release", "known bug", "found as")))
    print(f"found {sum(bool(name) for *_, name in results)} of {len(results)}")


if __name__ == "__main__":
    main()
