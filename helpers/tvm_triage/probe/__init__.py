"""One operation: probe(case) -> outcome."""
