"""Built-in decoders. Every module in this folder is loaded."""
