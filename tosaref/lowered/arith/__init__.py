"""The arith dialect, with the parts that the math and index dialects share with it."""
