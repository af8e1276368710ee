"""Built-in whole networks. Every module in this folder is loaded."""
