"""One reader of labelled data, for the library, training and the evaluations."""
