"""The forkserver imports this first, so that `envs` is ours whatever path its Python gives it."""

from a3c.own_envs import import_own_envs

import_own_envs()
