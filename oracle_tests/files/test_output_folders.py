"""Commands delete and overwrite only their own output."""

import json
from hashlib import sha256
from itertools import count
from pathlib import Path

import pytest
from command import inputs_of, said, written
from tools import mlir_opt

from tosaref.files.folders import RECORD, locked
from tosaref.workflows.fuzz.session import fuzz
from tosaref.workflows.fuzz.targets import Target

MAXIMUM = """func.func @main(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %0 = tosa.maximum %a, %b : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}"""


@pytest.fixture
def program(tmp_path):
    return written(tmp_path, maximum=MAXIMUM)[0]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_replaces_the_whole_run_before_it_and_nothing_else(program, out):
    assert said("run", program, "-o", out, "--trace", out)[0] == 0
    assert {"index.json", "0.npy", "output_0.npy"} < set(contents(out))
    (out / "output_device.npy").write_text("mine")
    assert said("run", program, "-o", out, "--seed", 2)[0] == 0
    assert set(contents(out)) == {RECORD, "input_0.npy", "input_1.npy", "output_0.npy", "output_device.npy"}
    assert said("check", program, *inputs_of(out), "--actual", out / "output_0.npy")[0] == 0


@pytest.mark.parametrize(("option", "name"), [("-o", "output_0.npy"), ("--trace", "0.npy")])
def test_a_changed_file_is_refused_before_anything_is_lost(program, out, option, name):
    said("run", program, option, out)
    (out / name).write_text("mine")
    before = contents(out)
    assert (said("run", program, option, out, "--seed", 2)[0], contents(out)) == (2, before)


@pytest.mark.parametrize("first", ["run", "golden"])
def test_given_inputs_stay(program, out, first):
    said(first, program, "-o", out)
    before = contents(out)
    assert said("run", program, *inputs_of(out), "-o", out)[0] == 0
    assert all(contents(out)[name] == data for name, data in before.items() if name != RECORD)


@pytest.mark.parametrize("recorded", [True, False])
def test_force_leaves_a_users_files_in_a_set(program, out, recorded):
    said("golden", program, "-o", out, "--count", 3, "--trace", "--format", "raw")
    (out / "set_1/device.npy").write_text("mine")
    if not recorded:
        (out / RECORD).unlink()
    assert said("golden", program, "-o", out, "--force", "--seed", 2)[0] == 0
    assert [name for name in contents(out) if "/" in name] == ["set_1/device.npy"]
    assert not (out / "set_2").exists()


def test_a_kill_at_any_move_leaves_a_folder_for_the_rerun(program, tmp_path, monkeypatch):
    said("golden", program, "-o", tmp_path / "whole", "--count", 2)
    move = Path.replace
    for fatal in range(len(contents(tmp_path / "whole")) + 1):
        command = ("golden", program, "-o", tmp_path / str(fatal), "--count", 2)
        moves = count(-fatal)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", lambda old, new, moves=moves: move(old, new) if next(moves) else 1 / 0)
            assert said(*command)[0] != 0
        (tmp_path / str(fatal) / ".tosaref-left").mkdir(parents=True)
        assert said(*command)[0] == 0
        assert contents(tmp_path / str(fatal)) == contents(tmp_path / "whole")


def test_a_received_record_reaches_nothing_outside(program, out, tmp_path):
    out.mkdir()
    (out / "set_1").symlink_to(tmp_path)
    entry = {"owner": "golden", "sha256": [sha256(program.read_bytes()).hexdigest()], "unfinished": False}
    (other := tmp_path / "other").write_bytes(program.read_bytes())
    files = dict.fromkeys(["../other", str(other), "set_1/other"], entry)
    (out / RECORD).write_text(json.dumps({"format": 1, "files": files}))
    assert [said("golden", program, "-o", out, "--force", "--count", n)[0] for n in (2, 1)] == [2, 0]
    assert sorted(tmp_path.iterdir()) == [program, other, out]


def test_a_folder_in_use_is_refused(program, out):
    with locked(out):
        status, text = said("run", program, "-o", out)
    assert (status, "another tosaref" in text) == (2, True)


def test_a_campaign_outlives_its_scheduler(out, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, processes=False, **local) as cluster:
        address = cluster.scheduler_address
        target = Target(mlir_opt(22), None, 60, ops=("tosa.abs",))
        report = fuzz(target, out, 60, scheduler=address, show=lambda doing: cluster.close())
    assert report.notes[-1] == f"the scheduler at {address} was lost; the same command resumes the campaign"
    assert json.loads((out / "campaign.json").read_text())["unfinished"] == {"0 0": 1}
