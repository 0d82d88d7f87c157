"""Find the stage, the pass and the node at which a model fails in Apache TVM."""
