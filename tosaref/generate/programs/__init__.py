"""Legal programs, made from a stream of choices. Nothing here imports Hypothesis."""

from tosaref.generate.programs.choices import Choices, RandomChoices
from tosaref.generate.programs.graphs import Graph
from tosaref.generate.programs.recipes import Recipe
from tosaref.generate.programs.spelling import spelled

__all__ = ["Choices", "Graph", "RandomChoices", "Recipe", "spelled"]
