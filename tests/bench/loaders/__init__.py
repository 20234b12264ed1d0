"""A module for each library that races, imported only in that contender's own process.

A loader is a function of a Job and its settings. It may list the files, but must read no image. It
returns a function that gives one epoch's batches, each a list with an array or tensor for each
view: uint8 levels, or floats normalised by recipes.NORMALIZE.

A module may also have these, which take the same arguments and are not timed:

- `convert` writes the files in the library's own format, once for all rounds.
- `serve` starts what the job's trainers share.
"""
