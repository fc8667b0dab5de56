"""Run directories: their layout, locking and file formats. Every file is written atomically."""
