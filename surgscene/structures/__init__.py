"""The values that everything else passes round: a data set, a task and a frame's result."""
