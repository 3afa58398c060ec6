"""The pytest plugin. docs/testing.md is its manual."""
