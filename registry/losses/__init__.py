"""Built-in losses. Every module in this folder is loaded."""
