"""Parsing cells into numbers, dates, flags and categories, a whole column at a time."""
