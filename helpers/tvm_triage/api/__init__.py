"""What users hold. The package's own __init__ says which of it is public."""
