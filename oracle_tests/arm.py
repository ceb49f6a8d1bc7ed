"""Arm's reference model as a peer. It prints from C++ and dies on some inputs, so it runs in a process of its own."""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tosaref.files.arrays import write_array


class RefusedError(Exception):
    """The model gave no result: it rejected the graph, called it unpredictable, or died."""


class Model:
    """One process serves every call, and is started again after it has died."""

    def __init__(self):
        root = Path(next(iter(pytest.importorskip("tosa_tools").__path__)))
        self.translator, self.command = root / "bin/tosa-translate", root / "bin/tosa_reference_model"
        self.process = None

    def serialized(self, text):
        """The flatbuffer of a program whose TOSA operations are in generic form."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "graph.tosa"
            command = [self.translator, "--serialize", "-o", file]
            done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
            if done.returncode:
                raise RefusedError(f"tosa-translate: {done.stderr[:500]}")
            return file.read_bytes()

    def run(self, graph, arrays, like, odd_widths=False):
        """The results, in the dtypes and shapes of the arrays `like`. The model returns rank 0 as rank 1."""
        results = self.through_files(graph, arrays, len(like)) if odd_widths else self.through_binding(graph, arrays)
        for result, wanted in zip(results, like, strict=True):
            assert result.shape in (wanted.shape, wanted.shape or (1,)) and result.itemsize == wanted.itemsize
        return [result.view(wanted.dtype).reshape(wanted.shape) for result, wanted in zip(results, like)]

    def through_files(self, graph, arrays, count):
        """For i4 and i48, which the Python binding refuses as inputs and gives as empty results."""
        inputs, outputs = [f"TosaInput_{n}" for n in range(len(arrays))], [f"TosaOutput_{n}" for n in range(count)]
        description = {"tosa_file": "graph.tosa", "ifm_name": inputs, "ofm_name": outputs}
        description |= {f"{side}_file": [f"{n}.npy" for n in description[f"{side}_name"]] for side in ("ifm", "ofm")}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "graph.tosa").write_bytes(graph)
            (folder / "desc.json").write_text(json.dumps(description))
            for file, array in zip(description["ifm_file"], arrays):
                write_array(folder / file, array)
            command = [self.command, "--test_desc", folder / "desc.json"]
            done = subprocess.run(command, text=True, capture_output=True, check=False)
            if done.returncode:
                raise RefusedError(f"status {done.returncode}: {done.stderr[:500]}")
            return [np.load(folder / file) for file in description["ofm_file"]]

    def through_binding(self, graph, arrays):
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self.process = subprocess.Popen([sys.executable, __file__], **pipes)
        try:
            raw = [a.view(f"V{a.itemsize}") if a.dtype.type.__module__ == "ml_dtypes" else a for a in arrays]
            pickle.dump((graph, raw), self.process.stdin)
            self.process.stdin.flush()
            status, results = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            raise RefusedError(f"died with status {self.close()}") from None
        if status != "TOSA_VALID":
            raise RefusedError(status)
        return results

    def close(self):
        process, self.process = self.process, None
        if process is None:
            return None
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        process.stdout.close()
        return process.wait()


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    from tosa_tools import tosa_reference_model as model

    while sys.stdin.buffer.peek(1):
        graph, arrays = pickle.load(sys.stdin.buffer)
        try:
            results, status = model.run(graph, arrays)
            reply = status.name, [np.array(result) for result in results]
        except (RuntimeError, ValueError) as error:
            reply = str(error), []
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
