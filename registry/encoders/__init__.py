"""Built-in encoders. Every module in this folder is loaded."""
