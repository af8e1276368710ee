"""Assemble plug-ins into a network."""
