"""Built-in heads. Every module in this folder is loaded."""
