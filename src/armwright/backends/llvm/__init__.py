"""From a traced program to machine code, through llvmlite."""
