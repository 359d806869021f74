"""Marks the reasons for leaving a column out that the user need not be told of."""


class Routine(str):
    """A reason that is a matter of course, such as that the column is the id."""
