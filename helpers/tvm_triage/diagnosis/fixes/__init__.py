"""Finds fixes and verifies them. A remedy is one fix, and a repair is a chain of fixes."""
