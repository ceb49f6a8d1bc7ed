"""What the operators give on terms, for proofs. Tests hold each rule, with its conditions, to its operator."""
