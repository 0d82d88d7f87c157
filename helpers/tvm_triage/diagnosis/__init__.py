"""The order of the searches, their findings as plain data, explanations and remedies."""
