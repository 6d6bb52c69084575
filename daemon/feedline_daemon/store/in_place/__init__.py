"""What every source that is served in place needs: its index in the user's cache, and a store on that."""
