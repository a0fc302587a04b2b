"""Users' files: labels and areas in, and results out."""
