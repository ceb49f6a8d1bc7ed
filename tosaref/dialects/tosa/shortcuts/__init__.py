"""Fast paths for large tensors. Each gives what an operator of `operators` gives, or leaves the work to it."""
