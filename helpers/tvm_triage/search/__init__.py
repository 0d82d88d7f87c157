"""Searches over probes. None of them knows Relay from Relax."""
