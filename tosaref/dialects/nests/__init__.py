"""Runs nests of loops over scalars on many of their points at once, whichever dialect spells them."""
