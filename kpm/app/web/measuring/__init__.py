"""What someone who types at a console needs: pasted blocks, corrections and the context."""
