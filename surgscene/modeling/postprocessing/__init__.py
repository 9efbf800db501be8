"""From what a network answers, in any runtime, to a frame's result."""
