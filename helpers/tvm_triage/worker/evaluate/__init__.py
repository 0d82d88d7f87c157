"""Computes what a module should give, with numpy and none of TVM's lowering."""
