"""What is kept on disk: image indexes and the library."""
