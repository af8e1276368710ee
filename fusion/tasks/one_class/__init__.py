"""One-class classification: verdicts on parts, learned from good ones alone."""
