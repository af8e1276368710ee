"""RGB + hyperspectral fusion research."""
