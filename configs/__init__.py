"""Built-in recipes and studies."""
