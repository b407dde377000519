"""The compiled trainer: Adam steps on nets, prototypes and low-rank maps of sparse rows.

It takes the steps that `Descent` would take with arrays, in float32, with no Python between them.
"""
