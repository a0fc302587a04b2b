"""The steps of the graph, as plain typed functions."""
