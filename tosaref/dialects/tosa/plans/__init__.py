"""Plans for chains of operators that run again and again. Each gives what the operators give, or declines."""
