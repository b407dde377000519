"""A tree of classes in which each split has its own sparse axis, with small whole weights."""

# The largest weight. An axis's value is counted in quarters, and a threshold takes so many bits.
TOP, RESOLUTION, THRESHOLD_BITS = 7, 4, 11
