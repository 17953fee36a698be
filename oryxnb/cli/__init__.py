"""The commands, which `%oryx` and the `oryxnb` program share, and notebooks as files to run or import."""
