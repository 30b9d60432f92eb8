"""The Gaussian mechanism: how much noise, and drawing it. Nothing here sees data."""
