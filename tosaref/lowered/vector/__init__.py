"""The vector dialect. A vector is an array, like a tensor; scalable vectors are not handled."""
