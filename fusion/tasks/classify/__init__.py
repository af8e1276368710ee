"""Classification: a class for each given part."""
