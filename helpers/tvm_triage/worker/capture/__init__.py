"""Runs the user's script unchanged, and records what it asks of TVM.

To record another kind of call, write a handler and add a Hook to HOOKS in hooks.py. recorder.py describes handlers.
"""
