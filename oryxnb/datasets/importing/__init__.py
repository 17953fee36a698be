"""From a file, a folder or a URL to a table: finding, reading, joining and previewing it."""
