"""Running one task's body, here or in a worker: what it is told, what it saves, and how it fails."""
