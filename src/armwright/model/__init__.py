"""Frozen data: descriptions, their edits, and the models built from them."""
