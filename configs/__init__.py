"""LazyConfig recipes, installed as `surgscene.configs`."""
