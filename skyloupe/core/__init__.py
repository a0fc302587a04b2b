"""Settings, errors and the types that every layer shares."""
