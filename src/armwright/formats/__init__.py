"""Readers and writers of description files."""
