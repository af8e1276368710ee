"""Built-in augmentations. Every module in this folder is loaded."""
