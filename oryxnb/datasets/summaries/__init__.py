"""Computing a summary's figures and charts."""
