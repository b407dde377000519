"""Training a given chain, with the choices that held-out rows make on the way."""
