"""The Python functions of the operators, in one module for each family."""
