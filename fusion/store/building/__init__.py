"""`prepare`: check a dataset's files, register them, and write a store."""
