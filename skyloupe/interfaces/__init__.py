"""Ways in: thin layers over the agent."""
