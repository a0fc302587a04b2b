"""The scene graph: objects, what a plan picks from them, and how they lie."""
