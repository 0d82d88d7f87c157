"""Proposes the neighbours of a model: the same nodes with one thing changed. search/neighbours.py tries them.

A proposal knows no operator, so it may be invalid. The reference decides that.
"""
