"""Recording what ops do to images, and rendering the result through the kernel."""
