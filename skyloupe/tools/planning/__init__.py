"""Plan: from a question to a typed reading of it."""
