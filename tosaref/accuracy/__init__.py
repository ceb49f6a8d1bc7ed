"""Which float results are right: ranges, enclosures and witnesses."""
