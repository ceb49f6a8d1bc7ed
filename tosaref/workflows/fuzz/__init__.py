"""Campaigns of generated programs against a real compiler."""
