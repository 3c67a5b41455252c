"""A JAX job that marks its steps, with a trouble or without."""

import jax
import jax.numpy as jnp
import numpy
import plan as plans


@jax.jit
def descend(weights, rows):
    return weights - 1e-3 * jax.grad(lambda w: jnp.tanh(jnp.tanh(rows @ w) @ w).sum())(weights)


plan = plans.parse()
plan.start(0)
weights = jnp.ones((768, 768))
for step in range(plan.options.steps):
    with jax.profiler.StepTraceAnnotation("train", step_num=step):
        weights = descend(weights, numpy.ones((256, 768), "float32")).block_until_ready()
        plan.at("step", step)
