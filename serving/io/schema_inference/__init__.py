"""Infer the settings that the options do not specify. Nothing here opens or parses a file.

The same rules apply to columns, rows and arrays:

1. An option decides. Next comes a default from the read plan.
2. A name suggests a role and the values must confirm it. Neither alone removes a feature.
3. A row or a column that resembles those around it is data.
4. If the evidence is ambiguous and the choice changes the points, raise a ValueError that names the
   option to give. A column that is only suspicious stays a feature, and the summary names it.

| Module | Decides |
|---|---|
| `dialect` | how to parse a text file, using `free_text`, `delimiter` and `header` |
| `footer`, `sheets` | which last rows are not data; which sheet of a workbook to read |
| `column_roles` | the features, ids and labels, using `column_profile` and `suspected_columns` |
| `categorical_columns` | which features are categorical, and their categories |
| `orientation` | whether the rows of a table may be features, and which column names them |
| `text_columns` | whether a table is read for its text, and from which column |
| `variables`, `layout` | which array holds the points, and what its axes mean |
| `labels`, `names`, `sample_rows` | the tests on values, names and lines that the others share |
"""
