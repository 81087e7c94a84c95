"""Say of each pair of tensors whether it differs by more than rounding."""
