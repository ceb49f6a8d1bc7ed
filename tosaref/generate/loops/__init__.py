"""Legal scalar programs and loop nests, made from a stream of choices."""

from tosaref.generate.loops.recipes import DIALECTS, OLDEST, OPS, Loops

__all__ = ["DIALECTS", "OLDEST", "OPS", "Loops"]
