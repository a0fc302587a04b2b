"""The LangGraph state machine and its methods."""
