"""The formats that are served in place, with a module or a package for each. `registry` lists them."""
