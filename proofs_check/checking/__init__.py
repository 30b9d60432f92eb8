"""The machinery of checks: claims, searches, games and reference solutions."""
