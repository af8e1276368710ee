"""Find the homography between two cameras, or say why there is none."""
