"""The time to load and run a small flatbuffer, beside one call of Arm's model: its executable, and its binding."""

import time

import numpy as np
from peers import Model
from tosa_tools import tosa_reference_model

import tosaref

TENSOR = "tensor<1x8x8x4xf32>"


def chain(length):
    lines = [f'%v{n + 1} = "tosa.add"(%v{n}, %v0) : ({TENSOR}, {TENSOR}) -> {TENSOR}' for n in range(length)]
    return "\n".join([f"func.func @main(%v0: {TENSOR}) -> {TENSOR} {{", *lines, f"return %v{length} : {TENSOR}", "}"])


def milliseconds(call, *arguments):
    times = []
    for _ in range(50):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def load_and_run(graph, inputs):
    return tosaref.load(graph).run(*inputs)


if __name__ == "__main__":
    model, inputs = Model(), [np.ones((1, 8, 8, 4), np.float32)]
    for length in (1, 5, 20):
        graph = model.serialized(chain(length))
        ours = milliseconds(load_and_run, graph, inputs)
        executable = milliseconds(model.through_files, graph, inputs, 1)
        binding = milliseconds(tosa_reference_model.run, graph, inputs)
        print(f"{length} operators: tosaref {ours:.2f} ms; Arm's executable {executable:.2f}, binding {binding:.2f}")
