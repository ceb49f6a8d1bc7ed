"""What several of the lowered dialects share. TOSA uses none of it."""
