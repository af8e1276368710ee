"""The built-in file formats, each a `register_reader` plug-in."""
