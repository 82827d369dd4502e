"""What must work before ``import thops`` can: finding, and compiling, the binding for a torch.

Nothing here imports torch or thops, so the build backend uses it too.
"""
