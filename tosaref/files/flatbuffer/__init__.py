"""TOSA's flatbuffers: `schema` says what they hold, `records` decodes that, and `graph` makes operations of it."""
