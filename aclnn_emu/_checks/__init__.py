"""Observers that turn runtime events into findings, and the reporter that shows them."""
