"""The forkserver imports this first, so that `envs` is ours whatever path its Python gives it."""

from a3c.envs_clash import import_bundled_envs

import_bundled_envs()
