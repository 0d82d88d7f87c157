"""The live parts of the explorer and the workbench. They need a running kernel."""
