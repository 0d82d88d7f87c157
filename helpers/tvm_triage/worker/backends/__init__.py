"""Watches each back end while a recipe runs. The build itself is the recipe's text.

Each module has PASSES, STORES_TYPES, preload(), watch_functions(), log_operators(), tensor_types(),
module_with_weights(), is_well_formed() and printed_ir().
"""
