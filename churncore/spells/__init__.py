"""Joining the several rows of a customer into spells of unbroken service."""
