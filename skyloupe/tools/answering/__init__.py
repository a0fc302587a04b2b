"""Answer: from what was found to the reply."""
