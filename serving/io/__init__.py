"""Read data files and write label files.

Reading has three layers, and imports run only downward:

1. `loading` and the `*_loaders` modules call a reader, call `schema_inference` for the settings
   that the options do not specify, and return blocks of points.
2. `readers` only parse, and `schema_inference` only decides. Neither imports the other.
3. `parsed_data`, `blocks`, `plan`, `options`, `cells` and `label_format` hold what they share.

`stored_schema` is the one module that reads a model's stored `Schema`.
"""
