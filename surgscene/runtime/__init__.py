"""How a network is run, never what it computes."""
