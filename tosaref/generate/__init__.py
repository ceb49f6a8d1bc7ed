"""Generated inputs and programs."""
