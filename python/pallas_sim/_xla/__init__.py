"""A model of what a TPU's XLA makes of the ops around kernels. It knows nothing of JAX."""
