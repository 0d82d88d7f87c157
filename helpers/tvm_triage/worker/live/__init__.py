"""Hands a notebook's live objects over to another process, as a script that capture/ then records.

This package runs inside the user's kernel. It uses only the TVM that the user has imported, and changes no object.
"""
