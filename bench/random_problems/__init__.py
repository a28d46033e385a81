"""Realistic calls drawn at random, which show the slow classes that a list of cases misses."""
