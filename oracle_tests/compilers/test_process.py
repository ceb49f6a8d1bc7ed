"""A tool is blamed only for ends that are its own doing, and does not outlive tosaref."""

import os
import select
import signal
import subprocess
import sys

import pytest

from tosaref import process
from tosaref.ir import InconclusiveError, ToolError


def shell(script, data=b"", seconds=60):
    return process.run(["sh", "-c", script], data, seconds)


def test_input_and_output_larger_than_a_pipe_come_through():
    data = os.urandom(3 << 20)
    assert shell("cat; echo said >&2; exit 3", data) == process.Ended(3, data, b"said\n")


def test_a_tool_need_not_read_its_input():
    assert shell("echo done", bytes(1 << 20)).out == b"done\n"


@pytest.mark.parametrize("script", ["#!/no/such/shell\n", "#!/bin/sh\nexec ./unbuilt\n", "\0\1\2"])
def test_a_tool_that_cannot_start_is_not_at_fault(tmp_path, script):
    (tool := tmp_path / "tool").write_text(script)
    tool.chmod(0o755)
    with pytest.raises(ToolError, match="cannot"):
        process.run([str(tool)], b"", 60, tmp_path)


@pytest.mark.parametrize("script", ["kill -KILL $$", "kill -TERM $$", "exit 137"])
def test_a_tool_killed_from_outside_is_inconclusive(script):
    with pytest.raises(InconclusiveError, match="killed from outside"):
        shell(script)


def test_a_daemon_that_holds_the_pipes_is_not_waited_for():
    daemon = int(shell("sleep 600 & echo $!").out)
    os.kill(daemon, signal.SIGKILL)


def test_output_that_a_filter_passes_on_after_the_tool_ended_is_whole():
    assert shell("(sleep 0.3; echo late) & exit 0").out == b"late\n"


@pytest.mark.parametrize("script", ["yes", "yes >&2"])
def test_endless_output_is_cut_off(monkeypatch, script):
    monkeypatch.setattr(process, "MOST_OUTPUT", 1000)
    with pytest.raises(InconclusiveError, match="limit of 1,000 bytes"):
        shell(script)


@pytest.mark.parametrize("killer", [signal.SIGTERM, signal.SIGKILL])
def test_a_tool_and_its_children_end_with_tosaref(tmp_path, killer):
    os.mkfifo(fifo := tmp_path / "held")
    script = 'read line; exec 3> "$0"; sleep 600 & echo up >&3; wait'
    code = "import sys; from tosaref import process; process.run(sys.argv[1:], b'go\\n', 600)"
    with subprocess.Popen([sys.executable, "-c", code, "sh", "-c", script, fifo]) as owner, fifo.open("rb", 0) as held:
        assert held.read(3) == b"up\n"
        owner.send_signal(killer)
        assert select.select([held], [], [], 30)[0] and held.read() == b""
