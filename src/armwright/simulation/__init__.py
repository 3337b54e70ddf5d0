"""One closed-loop run, or a batch of them."""
