"""Built-in feature families. Every module in this folder is loaded. See docs/features.md."""
