"""Kinds of card."""
