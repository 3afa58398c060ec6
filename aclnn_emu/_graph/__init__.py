"""Graph mode: orders the nodes of a GE IR graph, and lowers each onto the aclnn operators."""
