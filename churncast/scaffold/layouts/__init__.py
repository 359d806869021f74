"""One module for each kind of input, which recognises its tables and guesses their columns."""
