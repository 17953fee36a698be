"""What is kept on disk: the catalog, and each table's rows and notes."""
