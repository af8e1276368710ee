"""Which hand-crafted features tell components from bare board."""
