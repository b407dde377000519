"""What a fitted model computes, as operations on arrays that may take few bits (internal)."""
