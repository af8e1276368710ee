"""Built-in schedules. Any class of torch.optim.lr_scheduler can be named too."""
