"""`fusion bands`: choose a few bands or filters, and show what they keep of the accuracy."""
