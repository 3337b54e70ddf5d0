"""The `armwright` command: it parses, calls the library and prints."""
