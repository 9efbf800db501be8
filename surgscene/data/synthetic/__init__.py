"""Drawn stand-ins for surgical data, for the demo and for tests."""
