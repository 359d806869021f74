"""The command line: its arguments and its printed results."""
