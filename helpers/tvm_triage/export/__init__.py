"""The reproduction bundle."""
