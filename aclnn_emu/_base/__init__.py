"""Vocabulary that every layer shares."""
