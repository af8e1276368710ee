"""Read cubes, photos and labels as users save them, and write results safely."""
