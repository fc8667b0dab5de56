"""Infrastructure without hydrology: compilation, discovery, plugins, processes and serialization."""
