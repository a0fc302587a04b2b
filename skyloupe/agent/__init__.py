"""The agent: the one object behind every interface."""
