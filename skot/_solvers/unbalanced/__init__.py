"""Transport whose marginals are penalised, not fixed.

It minimises ``<P, C> + reg KL(P | a x b) + penalty (KL(P 1 | a) + KL(P' 1 | b))``.
"""
