"""The native engine: the built-in networks in a few C kernels. kernels/kernels.h explains the idea."""
