"""Built-in optimisers. Any other class of torch.optim can be named too."""
