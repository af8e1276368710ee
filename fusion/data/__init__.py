"""What a recipe takes from a store: boards, views of them, and training crops."""
