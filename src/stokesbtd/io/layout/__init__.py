"""How files, axes and names make up positions and frames."""
