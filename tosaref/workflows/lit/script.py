"""A test whose IR is one program alone. Its other files stand in comments, from which `sed` takes them."""

from __future__ import annotations

from dataclasses import dataclass, field

from tosaref.workflows.lit.commands import inert, run_lines, word

DRIVER, OUTPUT = "driver.mlir", "%t/after.mlir"


@dataclass
class Script:
    """The commands find each of `files` in the folder `%t`."""

    remarks: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    def text(self, program: str) -> str:
        tags = {name: "DRIVER" if name == DRIVER else f"FILE{n}" for n, name in enumerate(self.files)}
        unpacking = [f"sed -n 's|^// {tag}: ||p' %s > %t/{word(name)}" for name, tag in tags.items()]
        commands = ["rm -rf %t && mkdir %t", *unpacking, *self.commands]
        parts = [
            [*(f"// {line}" for line in self.remarks), *run_lines(commands), "// END."],
            [inert(program).strip()],
            [f"// {line}" for line in self.checks],
            *([f"// {tag}: {line}" for line in self.files[name].splitlines() if line] for name, tag in tags.items()),
        ]
        return "\n\n".join("\n".join(part) for part in parts if part) + "\n"
