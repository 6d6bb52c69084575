"""Lists and tables of images, as people save them."""
