"""Pictures and widgets. They draw reports, and search nothing."""
