"""What a network is asked to do: targets, losses and scores."""
