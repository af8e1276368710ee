"""The run folder: its record, its identity, saving and restoring."""
