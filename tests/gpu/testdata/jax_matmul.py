"""Prints a product that JAX computes on the GPU, and the memory that it believes it has."""

import jax
import jax.numpy as jnp

device = jax.devices("gpu")[0]
ones = jnp.ones((1024, 1024))
print(f"corner={(ones @ ones)[0, 0]} limit={device.memory_stats()['bytes_limit']}")
