"""The outside tools that tests use. A test skips when its tool is missing; in CI a skip is a failure."""

import shutil

import pytest


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def mlir_opt(release):
    return tool(f"mlir-opt-{release}")
