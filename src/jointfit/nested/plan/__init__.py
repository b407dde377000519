"""From a chain and the data's size to a plan."""
