"""Legal programs, made from a stream of choices. Nothing here imports Hypothesis."""

from tosaref.generate.programs.choices import Choices, EvenChoices, RandomChoices
from tosaref.generate.programs.graphs import Graph
from tosaref.generate.programs.recipes import Recipe, favoured
from tosaref.generate.programs.spelling import spelled

__all__ = ["Choices", "EvenChoices", "Graph", "RandomChoices", "Recipe", "favoured", "spelled"]
